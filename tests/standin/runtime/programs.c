/* As much of the runtime as nvcc's generated code and tools/gpu-check's programs call. */
#include "call.h"

#define MEMORY_BYTES (UINT64_C(80) << 30)

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct CUevent_st {
	uint64_t reached_ns; /* by its stream */
};

/* What stands between <<< and >>>. */
static __thread cudaLaunchConfig_t configuration;

void **__cudaRegisterFatBinary(void *binary)
{
	return binary;
}

void __cudaRegisterFatBinaryEnd(void **binary)
{
}

void __cudaUnregisterFatBinary(void **binary)
{
}

char __cudaInitModule(void **binary)
{
	return 1;
}

/* The parameters after the name are of no use here. */
void __cudaRegisterFunction(void **binary, const char *stub, char *kernel, const char *name)
{
	machine_add_kernel(stub, name);
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub)
{
	*kernel = (cudaKernel_t)stub;
	return cudaSuccess;
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *kernel, const void *stub)
{
	*kernel = (cudaFunction_t)stub;
	return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
				     cudaStream_t stream)
{
	configuration = (cudaLaunchConfig_t){ grid, block, shared_bytes, stream, NULL, 0 };
	return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
				       cudaStream_t *stream)
{
	*grid = configuration.gridDim;
	*block = configuration.blockDim;
	*shared_bytes = configuration.dynamicSmemBytes;
	*stream = configuration.stream;
	return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
	struct call call = { RUNTIME_ID(cudaGetLastError_v3020), .name = __func__ };

	call_enter(&call);
	return call_exit(&call, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t status)
{
	return status ? "an error of the stand-in" : "no error";
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
	*memory = STANDIN_HANDLE(0x1000);
	return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	*free_bytes = *total_bytes = MEMORY_BYTES;
	return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
	static _Atomic uintptr_t streams;

	*stream = STANDIN_HANDLE(++streams);
	return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	*event = calloc(1, sizeof(**event));
	return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	event->reached_ns = machine_stream_idle_ns(0, (uintptr_t)stream);
	return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *elapsed_ms, cudaEvent_t start, cudaEvent_t end)
{
	*elapsed_ms = (double)(end->reached_ns - start->reached_ns) / NS_PER_MS;
	return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	machine_begin_capture();
	return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
	*graph = machine_end_capture();
	return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
				 unsigned long long flags)
{
	*executable = (cudaGraphExec_t)graph;
	return cudaSuccess;
}
