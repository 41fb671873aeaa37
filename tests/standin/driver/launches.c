/* The driver's calls that launch work or wait for it. */
#include "call.h"

#define DEFINE(name, flags, signature, ...)                                                        \
	CUresult name signature                                                                    \
	{                                                                                          \
		name##_params values = { __VA_ARGS__ };                                            \
		struct call call = CALL_WITH(values, DRIVER_ID(name),                              \
					     .launches_kernel = SUBMIT_KERNEL & (flags));          \
                                                                                                   \
		call_enter(&call);                                                                 \
		return call_exit(&call, machine_submit(flags));                                    \
	}

/* A call and its variant for per-thread streams. */
#define DEFINE_PAIR(name, suffix, ...) DEFINE(name, __VA_ARGS__) DEFINE(name##suffix, __VA_ARGS__)

DEFINE_PAIR(cuLaunchKernel, _ptsz, SUBMIT_KERNEL,
	    (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
	     unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
	     void **arguments, void **extra),
	    kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream,
	    arguments, extra)

DEFINE_PAIR(cuLaunchKernelEx, _ptsz, SUBMIT_KERNEL,
	    (const CUlaunchConfig *config, CUfunction kernel, void **arguments, void **extra),
	    config, kernel, arguments, extra)

DEFINE_PAIR(cuLaunchCooperativeKernel, _ptsz, SUBMIT_KERNEL,
	    (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
	     unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
	     void **arguments),
	    kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream,
	    arguments)

DEFINE_PAIR(cuGraphLaunch, _ptsz, SUBMIT_GRAPH, (CUgraphExec graph, CUstream stream), graph, stream)

DEFINE_PAIR(cuMemcpy, _ptds, SUBMIT_BLOCKING, (CUdeviceptr to, CUdeviceptr from, size_t bytes), to,
	    from, bytes)

DEFINE_PAIR(cuMemcpyAsync, _ptsz, 0,
	    (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), to, from, bytes,
	    stream)

DEFINE_PAIR(cuMemcpyPeerAsync, _ptsz, 0,
	    (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
	     size_t bytes, CUstream stream),
	    to, to_context, from, from_context, bytes, stream)

DEFINE_PAIR(cuMemsetD8_v2, _ptds, SUBMIT_BLOCKING,
	    (CUdeviceptr to, unsigned char value, size_t bytes), to, value, bytes)

DEFINE_PAIR(cuMemsetD8Async, _ptsz, 0,
	    (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream), to, value, bytes,
	    stream)

CUresult cuCtxSynchronize(void)
{
	struct call call = { DRIVER_ID(cuCtxSynchronize), .name = __func__ };

	call_enter(&call);
	machine_wait_for_devices();
	return call_exit(&call, CUDA_SUCCESS);
}
