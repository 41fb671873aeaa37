/* A module for questions.cu to load and unload. */
#include <stdint.h>

extern "C" __global__ void kernel_of_a_module(uint64_t duration_ns)
{
	__nanosleep(duration_ns);
}
