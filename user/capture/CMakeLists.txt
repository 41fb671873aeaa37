stackfuse_layer(capture process programs Threads::Threads)
