stackfuse_layer(record capture unwind profile gpu)
