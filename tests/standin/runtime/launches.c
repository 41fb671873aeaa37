/* The runtime's calls that launch work or wait for it. Each wraps one of the driver's. */
#include "call.h"

#define DEFINE(name, version, kernel, signature, arguments, driver_call)                           \
	cudaError_t name signature                                                                 \
	{                                                                                          \
		name##version##_params values = { UNWRAP arguments };                              \
		struct call call =                                                                 \
			CALL_WITH(values, RUNTIME_ID(name##version), .launches_kernel = (kernel)); \
                                                                                                   \
		call_enter(&call);                                                                 \
		return call_exit(&call, driver_call);                                              \
	}

#define UNWRAP(...) __VA_ARGS__

/* A call and its variant for per-thread streams, which came with CUDA 7.0 or with the call. */
#define DEFINE_PAIR(name, version, suffix, suffix_version, kernel, signature, arguments, driver,   \
		    ...)                                                                           \
	DEFINE(name, version, kernel, signature, arguments, driver(__VA_ARGS__))                   \
	DEFINE(name##suffix, suffix_version, kernel, signature, arguments,                         \
	       driver##suffix(__VA_ARGS__))

#define KERNEL_SIGNATURE                                                                           \
	(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,         \
	 cudaStream_t stream)
#define KERNEL_ARGUMENTS (kernel, grid, block, arguments, shared_bytes, stream)
#define DRIVER_KERNEL_ARGUMENTS                                                                    \
	(CUfunction) kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,      \
		stream, arguments

DEFINE_PAIR(cudaLaunchKernel, _v7000, _ptsz, _v7000, true, KERNEL_SIGNATURE, KERNEL_ARGUMENTS,
	    cuLaunchKernel, DRIVER_KERNEL_ARGUMENTS, NULL)

DEFINE_PAIR(cudaLaunchCooperativeKernel, _v9000, _ptsz, _v9000, true, KERNEL_SIGNATURE,
	    KERNEL_ARGUMENTS, cuLaunchCooperativeKernel, DRIVER_KERNEL_ARGUMENTS)

DEFINE_PAIR(cudaLaunchKernelExC, _v11060, _ptsz, _v11060, true,
	    (const cudaLaunchConfig_t *config, const void *kernel, void **arguments),
	    (config, kernel, arguments), cuLaunchKernelEx,
	    (&(CUlaunchConfig){ config->gridDim.x, config->gridDim.y, config->gridDim.z,
				config->blockDim.x, config->blockDim.y, config->blockDim.z,
				config->dynamicSmemBytes, config->stream, NULL, 0 }),
	    (CUfunction)kernel, arguments, NULL)

DEFINE_PAIR(cudaGraphLaunch, _v10000, _ptsz, _v10000, false,
	    (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream), cuGraphLaunch, graph,
	    stream)

DEFINE_PAIR(cudaMemcpy, _v3020, _ptds, _v7000, false,
	    (void *to, const void *from, size_t bytes, enum cudaMemcpyKind direction),
	    (to, from, bytes, direction), cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes)

DEFINE_PAIR(cudaMemcpyAsync, _v3020, _ptsz, _v7000, false,
	    (void *to, const void *from, size_t bytes, enum cudaMemcpyKind direction,
	     cudaStream_t stream),
	    (to, from, bytes, direction, stream), cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from,
	    bytes, stream)

DEFINE(cudaMemcpyPeerAsync, _v4000, false,
       (void *to, int to_device, const void *from, int from_device, size_t bytes,
	cudaStream_t stream),
       (to, to_device, from, from_device, bytes, stream),
       cuMemcpyPeerAsync((uintptr_t)to, MACHINE_CONTEXT(to_device), (uintptr_t)from,
			 MACHINE_CONTEXT(from_device), bytes, stream))

DEFINE_PAIR(cudaMemset, _v3020, _ptds, _v7000, false, (void *to, int value, size_t bytes),
	    (to, value, bytes), cuMemsetD8_v2, (uintptr_t)to, value, bytes)

DEFINE_PAIR(cudaMemsetAsync, _v3020, _ptsz, _v7000, false,
	    (void *to, int value, size_t bytes, cudaStream_t stream), (to, value, bytes, stream),
	    cuMemsetD8Async, (uintptr_t)to, value, bytes, stream)

/*
 * What nvcc 13 makes of <<<>>>. It has no structure of parameters, and which id the real one
 * reports is unsettled: its own, the older call's, or the first around the second.
 */
#define DEFINE_CHEVRONS(suffix)                                                                    \
	cudaError_t __cudaLaunchKernel##suffix(cudaKernel_t kernel, dim3 grid, dim3 block,         \
					       void **arguments, size_t shared_bytes,              \
					       cudaStream_t stream)                                \
	{                                                                                          \
		struct call call = { RUNTIME_ID(__cudaLaunchKernel##suffix##_v13000),              \
				     .name = __func__, .launches_kernel = true };                  \
                                                                                                   \
		if (reports_older_id())                                                            \
			return cudaLaunchKernel##suffix KERNEL_ARGUMENTS;                          \
		call_enter(&call);                                                                 \
		return call_exit(&call, machine.modes.chevrons == 505                              \
						? (int)cuLaunchKernel##suffix(                     \
							  DRIVER_KERNEL_ARGUMENTS, NULL)           \
						: (int)cudaLaunchKernel##suffix KERNEL_ARGUMENTS); \
	}

static bool reports_older_id(void)
{
	return machine.modes.chevrons == 211 || (machine.modes.cuda && machine.modes.cuda < 13000);
}

DEFINE_CHEVRONS()
DEFINE_CHEVRONS(_ptsz)

cudaError_t cudaDeviceSynchronize(void)
{
	struct call call = { RUNTIME_ID(cudaDeviceSynchronize_v3020), .name = __func__ };

	call_enter(&call);
	return call_exit(&call, cuCtxSynchronize());
}

cudaError_t cudaDeviceReset(void)
{
	struct call call = { RUNTIME_ID(cudaDeviceReset_v3020), .name = __func__ };

	call_enter(&call);
	if (machine.tracer && !machine_forked())
		machine.tracer->lose_buffers();
	return call_exit(&call, cudaSuccess);
}

void standin_synchronize(void)
{
	cudaDeviceSynchronize();
}
