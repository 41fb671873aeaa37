/* The body of standin_launch, inline so that no frame stands between a workload and the API. */
#pragma once

#include "standin.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

/* The toolkit declares these only for code built for per-thread streams, or by nvcc. */
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared_bytes, cudaStream_t stream);
__typeof__(__cudaLaunchKernel) __cudaLaunchKernel_ptsz;
__typeof__(cudaLaunchKernel) cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz;
__typeof__(cudaLaunchKernelExC) cudaLaunchKernelExC_ptsz;
__typeof__(cudaGraphLaunch) cudaGraphLaunch_ptsz;
__typeof__(cudaMemcpy) cudaMemcpy_ptds;
__typeof__(cudaMemcpyAsync) cudaMemcpyAsync_ptsz;
__typeof__(cudaMemset) cudaMemset_ptds;
__typeof__(cudaMemsetAsync) cudaMemsetAsync_ptsz;
__typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
__typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
__typeof__(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;
__typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;
__typeof__(cuMemcpy) cuMemcpy_ptds;
__typeof__(cuMemcpyAsync) cuMemcpyAsync_ptsz;
__typeof__(cuMemcpyPeerAsync) cuMemcpyPeerAsync_ptsz;
__typeof__(cuMemsetD8) cuMemsetD8_v2_ptds;
__typeof__(cuMemsetD8Async) cuMemsetD8Async_ptsz;

/* Says what this thread's next launch call runs. Returns the first operation, or an empty one. */
const struct standin_operation *standin_describe(const struct standin_operation *operations,
						 size_t count);

#define STANDIN_INLINE static inline __attribute__((always_inline, artificial))
#define STANDIN_PICK(call, suffix) (api & STANDIN_PER_THREAD ? call##suffix : (call))

/* Handles are numbers here, and nothing is behind them. */
#define STANDIN_HANDLE(number) ((void *)(uintptr_t)(number))

/* A kernel's handle is the address of its name, and a graph's that of its operations. */
STANDIN_INLINE int standin_call_runtime(int api, const struct standin_operation *work)
{
	dim3 grid = { work->grid[0], work->grid[1], work->grid[2] };
	dim3 block = { work->block[0], work->block[1], work->block[2] };
	void *kernel = (void *)work->name, *stream = STANDIN_HANDLE(work->stream);
	cudaLaunchConfig_t config = { grid, block, work->shared_bytes, stream, NULL, 0 };
	enum cudaMemcpyKind direction = work->direction <= 1   ? cudaMemcpyHostToDevice
					: work->direction == 2 ? cudaMemcpyDeviceToHost
					: work->direction == 9 ? cudaMemcpyHostToHost
							       : cudaMemcpyDeviceToDevice;

	switch (api & ~STANDIN_PER_THREAD) {
	case STANDIN_CUDA_LAUNCH_KERNEL:
		return STANDIN_PICK(cudaLaunchKernel, _ptsz)(kernel, grid, block, NULL,
							     work->shared_bytes, stream);
	case STANDIN_CUDA_CHEVRONS:
		return STANDIN_PICK(__cudaLaunchKernel, _ptsz)(kernel, grid, block, NULL,
							       work->shared_bytes, stream);
	case STANDIN_CUDA_LAUNCH_KERNEL_EX:
		return STANDIN_PICK(cudaLaunchKernelExC, _ptsz)(&config, kernel, NULL);
	case STANDIN_CUDA_LAUNCH_COOPERATIVE:
		return STANDIN_PICK(cudaLaunchCooperativeKernel, _ptsz)(kernel, grid, block, NULL,
									work->shared_bytes, stream);
	case STANDIN_CUDA_GRAPH_LAUNCH:
		return STANDIN_PICK(cudaGraphLaunch, _ptsz)((void *)work, stream);
	case STANDIN_CUDA_MEMCPY:
		return STANDIN_PICK(cudaMemcpy, _ptds)(NULL, NULL, work->bytes, direction);
	case STANDIN_CUDA_MEMCPY_ASYNC:
		return STANDIN_PICK(cudaMemcpyAsync, _ptsz)(NULL, NULL, work->bytes, direction,
							    stream);
	case STANDIN_CUDA_MEMCPY_PEER_ASYNC:
		return cudaMemcpyPeerAsync(NULL, work->peer, NULL, work->device, work->bytes,
					   stream);
	case STANDIN_CUDA_MEMSET:
		return STANDIN_PICK(cudaMemset, _ptds)(NULL, 0, work->bytes);
	default:
		return STANDIN_PICK(cudaMemsetAsync, _ptsz)(NULL, 0, work->bytes, stream);
	}
}

STANDIN_INLINE int standin_call_driver(int api, const struct standin_operation *work)
{
	const uint32_t *grid = work->grid, *block = work->block;
	void *kernel = (void *)work->name, *stream = STANDIN_HANDLE(work->stream);
	CUlaunchConfig config = {
		grid[0], grid[1], grid[2], block[0], block[1], block[2], work->shared_bytes,
		stream,	 NULL,	  0
	};

	switch (api & ~STANDIN_PER_THREAD) {
	case STANDIN_CU_LAUNCH_KERNEL:
		return STANDIN_PICK(cuLaunchKernel, _ptsz)(kernel, grid[0], grid[1], grid[2],
							   block[0], block[1], block[2],
							   work->shared_bytes, stream, NULL, NULL);
	case STANDIN_CU_LAUNCH_KERNEL_EX:
		return STANDIN_PICK(cuLaunchKernelEx, _ptsz)(&config, kernel, NULL, NULL);
	case STANDIN_CU_LAUNCH_COOPERATIVE:
		return STANDIN_PICK(cuLaunchCooperativeKernel,
				    _ptsz)(kernel, grid[0], grid[1], grid[2], block[0], block[1],
					   block[2], work->shared_bytes, stream, NULL);
	case STANDIN_CU_GRAPH_LAUNCH:
		return STANDIN_PICK(cuGraphLaunch, _ptsz)((void *)work, stream);
	case STANDIN_CU_MEMCPY_ASYNC:
		return STANDIN_PICK(cuMemcpyAsync, _ptsz)(0, 0, work->bytes, stream);
	case STANDIN_CU_MEMCPY_PEER_ASYNC:
		return STANDIN_PICK(cuMemcpyPeerAsync, _ptsz)(0, NULL, 0, NULL, work->bytes,
							      stream);
	default:
		return STANDIN_PICK(cuMemsetD8Async, _ptsz)(0, 0, work->bytes, stream);
	}
}

STANDIN_INLINE int standin_launch(int api, const struct standin_operation *operations, size_t count)
{
	const struct standin_operation *work = standin_describe(operations, count);
	int status = (api & ~STANDIN_PER_THREAD) < STANDIN_CU_LAUNCH_KERNEL
			     ? standin_call_runtime(api, work)
			     : standin_call_driver(api, work);

	/* A tail call would take the workload's frame off the stack. */
	__asm__ volatile("" ::: "memory");
	return status;
}
