stackfuse_layer(unwind binary)
