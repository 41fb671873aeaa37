/* A process's memory, for reading the threads that no BPF program can reach. */
#pragma once

#include <stdint.h>

/* Opens /proc/PID/mem to be read, or returns a negative errno. It stays with the present image. */
int procfs_open_memory(uint32_t pid);

/* A broker opens no memory unless this was called before it started, and never stackfuse's own. */
void procfs_allow_memory(void);
