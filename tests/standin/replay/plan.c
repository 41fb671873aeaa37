#include "plan.h"

#include "base/common.h"

#include <err.h>
#include <inttypes.h>

static const char *const apis[STANDIN_API_COUNT + 1] = {
	[STANDIN_CUDA_LAUNCH_KERNEL] = "cudaLaunchKernel",
	[STANDIN_CUDA_CHEVRONS] = "__cudaLaunchKernel",
	[STANDIN_CUDA_LAUNCH_KERNEL_EX] = "cudaLaunchKernelExC",
	[STANDIN_CUDA_LAUNCH_COOPERATIVE] = "cudaLaunchCooperativeKernel",
	[STANDIN_CUDA_GRAPH_LAUNCH] = "cudaGraphLaunch",
	[STANDIN_CUDA_MEMCPY] = "cudaMemcpy",
	[STANDIN_CUDA_MEMCPY_ASYNC] = "cudaMemcpyAsync",
	[STANDIN_CUDA_MEMCPY_PEER_ASYNC] = "cudaMemcpyPeerAsync",
	[STANDIN_CUDA_MEMSET] = "cudaMemset",
	[STANDIN_CUDA_MEMSET_ASYNC] = "cudaMemsetAsync",
	[STANDIN_CU_LAUNCH_KERNEL] = "cuLaunchKernel",
	[STANDIN_CU_LAUNCH_KERNEL_EX] = "cuLaunchKernelEx",
	[STANDIN_CU_LAUNCH_COOPERATIVE] = "cuLaunchCooperativeKernel",
	[STANDIN_CU_GRAPH_LAUNCH] = "cuGraphLaunch",
	[STANDIN_CU_MEMCPY_ASYNC] = "cuMemcpyAsync",
	[STANDIN_CU_MEMCPY_PEER_ASYNC] = "cuMemcpyPeerAsync",
	[STANDIN_CU_MEMSET_ASYNC] = "cuMemsetD8Async",
	[STANDIN_API_COUNT] = "none",
};

static const char *const kinds[] = {
	[STANDIN_KERNEL] = "kernel",
	[STANDIN_COPY] = "copy",
	[STANDIN_PEER_COPY] = "peer_copy",
	[STANDIN_MEMSET] = "memset",
};

static _Noreturn void refuse(void)
{
	errx(1, "the plan is damaged, or the player is out of date: run tools/build");
}

void *plan_allocate(size_t count, size_t size)
{
	void *memory = calloc(MAX(count, 1), size);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

static uint64_t read_number(FILE *file)
{
	uint64_t number;

	if (fscanf(file, "%" SCNu64, &number) != 1)
		refuse();
	return number;
}

static size_t read_index(FILE *file, size_t count)
{
	uint64_t index = read_number(file);

	if (index >= count)
		refuse();
	return index;
}

static size_t read_word(FILE *file, const char *const *words, size_t count)
{
	char word[64];

	if (fscanf(file, "%63s", word) == 1)
		for (size_t i = 0; i < count; i++)
			if (strcmp(word, words[i]) == 0)
				return i;
	refuse();
}

static char *read_text(FILE *file)
{
	size_t length = read_index(file, SIZE_MAX);
	char *text = plan_allocate(length + 1, 1);

	if (getc(file) != ':' || fread(text, 1, length, file) != length)
		refuse();
	return text;
}

static void read_operation(struct standin_operation *operation, const struct plan *plan, FILE *file)
{
	operation->kind = read_word(file, kinds, ARRAY_SIZE(kinds));
	operation->name = plan->names[read_index(file, plan->name_count)];
	operation->start_ns = read_number(file);
	operation->duration_ns = read_number(file);
	operation->device = read_index(file, STANDIN_DEVICES_MOST);
	operation->stream = read_number(file);
	for (int axis = 0; axis < 3; axis++)
		operation->grid[axis] = read_number(file);
	for (int axis = 0; axis < 3; axis++)
		operation->block[axis] = read_number(file);
	operation->shared_bytes = read_number(file);
	operation->registers = read_number(file);
	operation->bytes = read_number(file);
	operation->direction = read_number(file);
	operation->source = read_number(file);
	operation->destination = read_number(file);
	operation->peer = read_number(file);
}

static void read_call(struct plan_call *call, const struct plan *plan, FILE *file)
{
	int api = read_word(file, apis, ARRAY_SIZE(apis));
	int variant = read_number(file) ? STANDIN_PER_THREAD : 0;

	call->api = api == STANDIN_API_COUNT ? PLAN_UNLAUNCHED : api | variant;
	call->graph = read_number(file);
	call->start_ns = read_number(file);
	call->duration_ns = read_number(file);
	call->count = read_number(file);
	call->operations = plan_allocate(call->count, sizeof(*call->operations));
	for (size_t i = 0; i < call->count; i++)
		read_operation(&call->operations[i], plan, file);
}

static void read_thread(struct plan_thread *thread, const struct plan *plan, FILE *file)
{
	thread->name = read_text(file);
	thread->count = read_number(file);
	thread->calls = plan_allocate(thread->count, sizeof(*thread->calls));
	for (size_t i = 0; i < thread->count; i++)
		read_call(&thread->calls[i], plan, file);
}

void plan_read(struct plan *plan, FILE *file)
{
	read_word(file, (const char *[]){ "plan" }, 1);
	if (read_number(file) != 1)
		refuse();
	for (uint64_t left = read_number(file); left; left--) {
		size_t device = read_index(file, STANDIN_DEVICES_MOST);

		plan->devices[device] = read_text(file);
	}
	plan->name_count = read_number(file);
	plan->names = plan_allocate(plan->name_count, sizeof(*plan->names));
	for (size_t i = 0; i < plan->name_count; i++)
		plan->names[i] = read_text(file);
	plan->thread_count = read_number(file);
	plan->threads = plan_allocate(plan->thread_count, sizeof(*plan->threads));
	for (size_t i = 0; i < plan->thread_count; i++)
		read_thread(&plan->threads[i], plan, file);
}
