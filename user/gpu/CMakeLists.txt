stackfuse_layer(gpu profile binary)
