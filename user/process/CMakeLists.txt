stackfuse_layer(process binary)
