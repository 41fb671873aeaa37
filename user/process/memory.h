/* A process's memory, for reading the threads that no BPF program can reach. */
#pragma once

#include <stdint.h>

/* Opens /proc/PID/mem to be read, or returns a negative errno. It stays with the present image. */
int procfs_open_memory(uint32_t pid);
