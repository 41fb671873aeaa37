/* What the name of a mapped file says about a process's use of a GPU. */
#pragma once

#include "base/common.h"
#include "bpf/batch.h"

/* Which back end a shim is. It must be known before the shim has said anything. */
static inline enum batch_backend shim_file_backend(const char *path)
{
	return strstr(path_name(path), "opencl") ? BATCH_OPENCL : BATCH_CUDA;
}

/*
 * Whether this is a vendor's OpenCL runtime. The loader opens those at the first call, whereas
 * many programs have the loader itself and never use it.
 */
static inline bool shim_file_is_opencl_runtime(const char *path)
{
	static const char *const runtimes[] = {
		"libamdocl",	    "libigdrcl",  "libintelocl.so", "libMesaOpenCL.",
		"libnvidia-opencl", "libpocl.so", "libpocl-",	    "libRusticlOpenCL",
	};

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (starts_with(path_name(path), runtimes[i]))
			return true;
	return false;
}
