/* Where this program's own files are. */
#pragma once

#include <limits.h>
#include <stdbool.h>

bool installation_find_program(char path[PATH_MAX]);

/* Looks beside the program, then in ../lib/stackfuse. If it is in neither, gives its bare name. */
bool installation_find_shim(char path[PATH_MAX]);

/* The variables that make the CUDA driver and NVTX load the shim. The list ends with NULL. */
extern const char *const installation_shim_variables[];
