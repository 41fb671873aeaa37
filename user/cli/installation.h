/* Where this program's own files are. */
#pragma once

#include <limits.h>
#include <stdbool.h>

bool installation_find_program(char path[PATH_MAX]);

/* Looks beside the program, then in ../lib/stackfuse. If it is in neither, gives its bare name. */
bool installation_find_shim(char path[PATH_MAX]);

/* The same for the OpenCL layer. */
bool installation_find_layer(char path[PATH_MAX]);

/*
 * A value for OPENCL_LAYERS: the user's own layers, and then ours unless a copy is among them. NULL
 * if there is no layer to add. The caller frees it.
 */
char *installation_list_layers(void);

/* The variables that make the CUDA driver and NVTX load the shim. The list ends with NULL. */
extern const char *const installation_shim_variables[];
