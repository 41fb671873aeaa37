#include "cli/installation.h"

#include "base/common.h"
#include "bpf/probes.h"

const char *const installation_shim_variables[] = { "CUDA_INJECTION64_PATH",
						    "NVTX_INJECTION64_PATH", NULL };

bool installation_find_program(char path[PATH_MAX])
{
	return realpath("/proc/self/exe", path);
}

bool installation_find_shim(char path[PATH_MAX])
{
	static const char *const folders[] = { ".", "../lib/stackfuse" };
	char program[PATH_MAX], candidate[2 * PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(folders) && installation_find_program(program); i++) {
		*strrchr(program, '/') = '\0';
		snprintf(candidate, sizeof(candidate), "%s/%s/" SHIM_CUDA_FILE, program,
			 folders[i]);
		if (realpath(candidate, path))
			return true;
	}
	snprintf(path, PATH_MAX, SHIM_CUDA_FILE);
	return false;
}
