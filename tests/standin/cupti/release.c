/* Compiled once for each of the library's file names. */
const int default_cuda = DEFAULT_CUDA;
