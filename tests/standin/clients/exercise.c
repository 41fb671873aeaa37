/*
 * The workload of the stand-in's own tests. Each argument is a step: `apis` makes every launch call
 * once, `kernels` launches 50 kernels, and the others are named in main.
 */
#include "base/clock.h"
#include "base/common.h"
#include "standin.h"

#include <cupti.h>
#include <dlfcn.h>

static const struct standin_operation work[] = {
	{ .name = "first", .duration_ns = 1001, .stream = 7 },
	{ .name = "other", .duration_ns = 1002, .stream = 7 },
	{ .kind = STANDIN_COPY, .bytes = 11, .duration_ns = 1003, .stream = 7 },
	{ .kind = STANDIN_PEER_COPY, .bytes = 12, .duration_ns = 1004, .peer = 1, .stream = 8 },
	{ .kind = STANDIN_MEMSET, .bytes = 13, .duration_ns = 1005, .device = 1, .stream = 9 },
};

static void launch(int api)
{
	switch (api & ~STANDIN_PER_THREAD) {
	case STANDIN_CUDA_GRAPH_LAUNCH:
	case STANDIN_CU_GRAPH_LAUNCH:
		standin_launch(api, work, ARRAY_SIZE(work));
		break;
	case STANDIN_CUDA_MEMCPY:
	case STANDIN_CUDA_MEMCPY_ASYNC:
	case STANDIN_CU_MEMCPY_ASYNC:
		standin_launch(api, &work[2], 1);
		break;
	case STANDIN_CUDA_MEMCPY_PEER_ASYNC:
	case STANDIN_CU_MEMCPY_PEER_ASYNC:
		standin_launch(api, &work[3], 1);
		break;
	case STANDIN_CUDA_MEMSET:
	case STANDIN_CUDA_MEMSET_ASYNC:
	case STANDIN_CU_MEMSET_ASYNC:
		standin_launch(api, &work[4], 1);
		break;
	default:
		standin_launch(api, work, 1);
	}
}

static void launch_every_api(void)
{
	for (int api = 0; api < STANDIN_API_COUNT; api++) {
		launch(api);
		launch(api | STANDIN_PER_THREAD);
	}
	standin_synchronize();
}

static void launch_kernels(void)
{
	for (int i = 0; i < 50; i++)
		standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &work[i % 2], 1);
	standin_synchronize();
}

static void leave_running(void)
{
	static const struct standin_operation endless = { .name = "endless",
							  .duration_ns = 1000 * NS_PER_SECOND };

	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, work, 1);
	standin_synchronize();
	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &endless, 1);
}

static void *find_in_client(const char *name)
{
	standin_init();
	return dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), name);
}

static void flush(void)
{
	__typeof__(cuptiActivityFlushAll) *flush_all = find_in_client("cuptiActivityFlushAll");

	if (standin_counts().subscribed)
		flush_all(0);
}

static void read_stale_data(void)
{
	uint32_t (*stale_correlation)(void) = find_in_client("witness_stale_correlation");

	launch(STANDIN_CU_LAUNCH_KERNEL);
	printf("{\"is\": \"stale\", \"correlation\": %u}\n", stale_correlation());
}

int main(int count, char **steps)
{
	for (int i = 1; i < count; i++) {
		if (strcmp(steps[i], "apis") == 0)
			launch_every_api();
		else if (strcmp(steps[i], "kernels") == 0)
			launch_kernels();
		else if (strcmp(steps[i], "chevrons") == 0)
			launch(STANDIN_CUDA_CHEVRONS);
		else if (strcmp(steps[i], "unfinished") == 0)
			leave_running();
		else if (strcmp(steps[i], "flush") == 0)
			flush();
		else if (strcmp(steps[i], "stale") == 0)
			read_stale_data();
		else if (strcmp(steps[i], "end_takeover") == 0)
			standin_end_takeover();
		else
			return 2;
	}
	return 0;
}
