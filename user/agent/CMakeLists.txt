stackfuse_layer(agent record formats)
