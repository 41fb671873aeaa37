stackfuse_layer(base Threads::Threads m)
