/*
 * Programs that nvcc compiled describe no work to the stand-in, so it is read from their calls. A
 * kernel's first argument is its duration in nanoseconds, and a transfer's follows from its size.
 */
#include "base/array.h"
#include "call.h"

#define KERNELS_MOST 64
#define BYTES_PER_NS 100

struct graph {
	ARRAY(struct standin_operation) nodes;
};

static struct {
	const void *handle;
	const char *name;
} kernels[KERNELS_MOST];
static _Atomic size_t kernel_count;

static __thread struct graph *capture;

void machine_add_kernel(const void *handle, const char *name)
{
	if (kernel_count == KERNELS_MOST)
		machine_panic("a program may have %d kernels", KERNELS_MOST);
	kernels[kernel_count].handle = handle;
	kernels[kernel_count].name = name;
	kernel_count++;
}

static const char *name_kernel(const void *handle)
{
	for (size_t i = 0; i < kernel_count; i++)
		if (kernels[i].handle == handle)
			return kernels[i].name;
	machine_panic("the kernel that was launched was never registered");
}

static struct standin_operation read_operation(const struct call *call)
{
	const cuLaunchKernel_params *launch = call->parameters;
	const cuMemcpyAsync_params *copy = call->parameters;
	const cuMemsetD8Async_params *fill = call->parameters;

	switch (call->id) {
	case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
		return (struct standin_operation){
			.name = name_kernel(launch->f),
			.duration_ns = MAX(*(const uint64_t *)launch->kernelParams[0], 1),
			.stream = (uintptr_t)launch->hStream,
		};
	case CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync:
		return (struct standin_operation){
			.kind = STANDIN_COPY,
			.direction = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
			.bytes = copy->ByteCount,
			.duration_ns = copy->ByteCount / BYTES_PER_NS,
			.stream = (uintptr_t)copy->hStream,
		};
	case CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async:
		return (struct standin_operation){
			.kind = STANDIN_MEMSET,
			.bytes = fill->N,
			.duration_ns = fill->N / BYTES_PER_NS,
			.stream = (uintptr_t)fill->hStream,
		};
	default:
		machine_panic("%s is not imitated for programs that nvcc compiled", call->name);
	}
}

void machine_read_work(void)
{
	static __thread struct standin_operation operation;
	struct machine_thread *thread = &machine_thread;

	if (!kernel_count)
		return;
	if (thread->call->id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch) {
		const cuGraphLaunch_params *launch = thread->call->parameters;
		const struct graph *graph = (const void *)launch->hGraph;

		thread->operations = graph->nodes.items;
		thread->count = graph->nodes.count;
		return;
	}
	operation = read_operation(thread->call);
	thread->operations = &operation;
	thread->count = !capture;
	if (capture && !array_push(&capture->nodes, operation))
		machine_panic("out of memory");
}

void machine_begin_capture(void)
{
	capture = calloc(1, sizeof(*capture));
	if (!capture)
		machine_panic("out of memory");
}

void *machine_end_capture(void)
{
	struct graph *graph = capture;

	capture = NULL;
	return graph;
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
	call_check_caller(__func__);
	*module = STANDIN_HANDLE(1);
	return access(path, R_OK) ? CUDA_ERROR_FILE_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name)
{
	char *copy = strdup(name);

	(void)module;
	call_check_caller(__func__);
	if (!copy)
		return CUDA_ERROR_OUT_OF_MEMORY;
	machine_add_kernel(copy, copy);
	*kernel = (CUfunction)copy;
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
	(void)module;
	call_check_caller(__func__);
	return CUDA_SUCCESS;
}
