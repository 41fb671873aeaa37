#include "cli/installation.h"

#include "base/common.h"
#include "bpf/probes.h"

const char *const installation_shim_variables[] = { "CUDA_INJECTION64_PATH",
						    "NVTX_INJECTION64_PATH", NULL };

bool installation_find_program(char path[PATH_MAX])
{
	return realpath("/proc/self/exe", path);
}

static bool find_library(const char *name, char path[PATH_MAX])
{
	static const char *const folders[] = { ".", "../lib/stackfuse" };
	char program[PATH_MAX], candidate[2 * PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(folders) && installation_find_program(program); i++) {
		*strrchr(program, '/') = '\0';
		snprintf(candidate, sizeof(candidate), "%s/%s/%s", program, folders[i], name);
		if (realpath(candidate, path))
			return true;
	}
	snprintf(path, PATH_MAX, "%s", name);
	return false;
}

bool installation_find_shim(char path[PATH_MAX])
{
	return find_library(SHIM_CUDA_FILE, path);
}

bool installation_find_layer(char path[PATH_MAX])
{
	return find_library(SHIM_OPENCL_FILE, path);
}

/* Ours goes last: ocl-icd cuts the variable short in place, so children inherit only the first. */
char *installation_list_layers(void)
{
	const char *given = getenv(SHIM_OPENCL_VARIABLE) ?: "";
	char path[PATH_MAX], *list;

	if (strstr(given, SHIM_OPENCL_FILE))
		return strdup(given);
	if (!installation_find_layer(path) || strchr(path, ':') ||
	    asprintf(&list, "%s%s%s", given, given[0] ? ":" : "", path) < 0)
		return NULL;
	return list;
}
