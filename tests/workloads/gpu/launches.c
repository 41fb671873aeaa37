/* Every sort of launch, with durations that tell them apart. */
#include "steps.h"

#define GRAPH_NODES 300

FRAME void step_kernels(long count)
{
	while (count--)
		launch("_Z5plainPf", 1000);
}

static enum standin_kind kind_of(enum standin_api api)
{
	switch (api) {
	case STANDIN_CUDA_MEMCPY:
	case STANDIN_CUDA_MEMCPY_ASYNC:
	case STANDIN_CU_MEMCPY_ASYNC:
		return STANDIN_COPY;
	case STANDIN_CUDA_MEMCPY_PEER_ASYNC:
	case STANDIN_CU_MEMCPY_PEER_ASYNC:
		return STANDIN_PEER_COPY;
	case STANDIN_CUDA_MEMSET:
	case STANDIN_CUDA_MEMSET_ASYNC:
	case STANDIN_CU_MEMSET_ASYNC:
		return STANDIN_MEMSET;
	default:
		return STANDIN_KERNEL;
	}
}

/* API n takes 1000 (n + 1) ns and as many bytes, and its per-thread variant 500 more. */
FRAME void step_apis(long count)
{
	for (long i = 0; i < count * 2 * STANDIN_API_COUNT; i++) {
		int api = i / 2 % STANDIN_API_COUNT, variant = i % 2;
		struct standin_operation work = {
			.kind = kind_of(api),
			.name = "_Z4workILi128EEvPf",
			.duration_ns = 1000 * (api + 1) + 500 * variant,
			.bytes = 1000 * (api + 1) + 500 * variant,
			.direction = 1 + variant,
			.device = variant,
			.peer = !variant,
			.stream = 10 + api,
		};

		standin_launch(api | variant * STANDIN_PER_THREAD, &work, 1);
	}
}

FRAME void step_graphs(long count)
{
	static struct standin_operation nodes[GRAPH_NODES];

	for (int i = 0; i < GRAPH_NODES; i++)
		nodes[i] = (struct standin_operation){ .kind = i % 4,
						       .name = "node",
						       .duration_ns = 100 + i,
						       .device = i % 2,
						       .stream = i % 5 };
	while (count--)
		standin_launch(count % 2 ? STANDIN_CUDA_GRAPH_LAUNCH : STANDIN_CU_GRAPH_LAUNCH,
			       nodes, GRAPH_NODES);
}

FRAME static void *run_worker(void *count)
{
	static const char *const names[] = { "worker0", "worker1", "worker2", "worker3" };
	static _Atomic unsigned workers;
	const char *name = names[workers++ % ARRAY_SIZE(names)];

	pthread_setname_np(pthread_self(), name);
	for (long i = 0; i < (long)count; i++)
		launch(name, 1000);
	return NULL;
}

/* Each thread bears the name of the kernel that it launches. */
void step_threads(long count)
{
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(run_worker, count);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

/* Up to 64 threads, each on a stack of its own, launch the same four kernels between them. */
void step_crowd(long count)
{
	pthread_t threads[64];

	for (long i = 0; i < count; i++)
		threads[i] = start_thread(run_worker, 1);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

void step_thread(long count)
{
	pthread_join(start_thread(run_worker, count), NULL);
}

void step_churn(long count)
{
	while (count--)
		step_thread(1);
}

void step_unlaunched(long count)
{
	while (count--)
		standin_run_unlaunched(
			&(struct standin_operation){ .name = "queued", .duration_ns = 700 }, 1);
}

/* Runs for `count` ms on a stream of its own. */
FRAME void step_long_kernel(long count)
{
	struct standin_operation work = { .name = "long",
					  .duration_ns = count * NS_PER_MS,
					  .stream = 99 };

	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &work, 1);
}

/* More names than one batch can hold, then one that is too long for any, and an awkward one. */
FRAME void step_names(long count)
{
	static char names[5000][16], endless[100000];

	for (long i = 0; i < MIN(count, (long)ARRAY_SIZE(names)); i++) {
		sprintf(names[i], "k%d", (int)i);
		launch(names[i], 1 + i);
	}
	launch(memset(endless, 'x', sizeof(endless) - 1), 7);
	launch("a;b\n\033[2J\xff", 9);
}

FRAME void step_rare(long count)
{
	while (count--)
		launch("rare", 50000);
}

/* Uses `count` ms of CPU time. */
FRAME void step_spin(long count)
{
	uint64_t end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + count * NS_PER_MS;

	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		continue;
}
