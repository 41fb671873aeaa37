/* Work whose amount CUDA itself measures, for tools/gpu-check to compare recordings with. */
#include "common.h"

#include <nvtx3/nvToolsExt.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>

#define KERNEL_NS 2000000
#define REPEATS 10
#define GRAPH_NODES 20
#define BLOCK_BYTES (256 << 20)

/* A site is a frame that the recording must show above the work. */
#define SITE extern "C" __attribute__((noipa)) void

struct bench {
	cudaStream_t stream;
	cudaGraphExec_t graph;
	void *from, *to;
	int operations;
};

SITE site_chevrons(bench *bench)
{
	launch(KERNEL_NS, bench->stream);
	CHECK(cudaGetLastError());
}

SITE site_runtime(bench *bench)
{
	uint64_t duration_ns = 2 * KERNEL_NS;
	void *arguments[] = { &duration_ns };

	CHECK(cudaLaunchKernel((void *)spin, 1, 1, arguments, 0, bench->stream));
}

SITE site_driver(bench *bench)
{
	uint64_t duration_ns = 3 * KERNEL_NS;
	void *arguments[] = { &duration_ns };
	cudaFunction_t kernel;

	CHECK(cudaGetFuncBySymbol(&kernel, (void *)spin));
	CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, bench->stream, arguments, NULL));
}

SITE site_graph(bench *bench)
{
	CHECK(cudaGraphLaunch(bench->graph, bench->stream));
}

SITE site_copy(bench *bench)
{
	CHECK(cudaMemcpyAsync(bench->to, bench->from, BLOCK_BYTES, cudaMemcpyDeviceToDevice,
			      bench->stream));
}

SITE site_memset(bench *bench)
{
	CHECK(cudaMemsetAsync(bench->to, 1, BLOCK_BYTES, bench->stream));
}

SITE site_range(bench *bench)
{
	nvtxRangePushA("marked");
	launch(KERNEL_NS, bench->stream);
	nvtxRangePop();
}

SITE site_thread(bench *bench)
{
	launch(KERNEL_NS / 2, bench->stream);
	CHECK(cudaGetLastError());
}

SITE site_after_fork(bench *bench)
{
	launch(KERNEL_NS / 4, bench->stream);
	CHECK(cudaGetLastError());
}

/* A long kernel goes first, so that the work queues up and the events time no wait for the host. */
static void time_site(bench *bench, const char *name, void (*site)(struct bench *), int nodes)
{
	cudaEvent_t start, end;
	float elapsed_ms;

	CHECK(cudaEventCreate(&start));
	CHECK(cudaEventCreate(&end));
	launch(40 * KERNEL_NS, bench->stream);
	CHECK(cudaEventRecord(start, bench->stream));
	for (int i = 0; i < REPEATS; i++)
		site(bench);
	CHECK(cudaEventRecord(end, bench->stream));
	synchronize();
	CHECK(cudaEventElapsedTime(&elapsed_ms, start, end));
	bench->operations += 1 + REPEATS * nodes;
	REPORT("site", "\"name\": \"%s\", \"operations\": %d, \"events_ns\": %.0f", name,
	       REPEATS * nodes, elapsed_ms * 1e6);
}

#define TIME_SITE(bench, site, nodes) time_site(bench, #site, site, nodes)

static void *time_on_thread(void *argument)
{
	bench *bench = (struct bench *)argument;

	CHECK(cudaStreamCreate(&bench->stream));
	TIME_SITE(bench, site_thread, 1);
	return NULL;
}

/* The child leaves through the exit handlers that it inherited, the shim's among them. */
static void fork_and_wait(void)
{
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		alarm(10);
		exit(0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	REPORT("fork", "\"status\": %d", status);
}

static void run_sites(const char *)
{
	bench bench = {};
	pthread_t thread;

	CHECK(cudaStreamCreate(&bench.stream));
	CHECK(cudaMalloc(&bench.from, BLOCK_BYTES));
	CHECK(cudaMalloc(&bench.to, BLOCK_BYTES));
	TIME_SITE(&bench, site_chevrons, 1);
	TIME_SITE(&bench, site_runtime, 1);
	TIME_SITE(&bench, site_driver, 1);
	bench.graph = capture_graph(bench.stream, GRAPH_NODES, KERNEL_NS / 4);
	TIME_SITE(&bench, site_graph, GRAPH_NODES);
	TIME_SITE(&bench, site_copy, 1);
	TIME_SITE(&bench, site_memset, 1);
	TIME_SITE(&bench, site_range, 1);
	if (pthread_create(&thread, NULL, time_on_thread, &bench) || pthread_join(thread, NULL))
		exit(1);
	fork_and_wait();
	TIME_SITE(&bench, site_after_fork, 1);
	REPORT("total", "\"operations\": %d", bench.operations);
}

/* Launches come in bursts too short to fill the device's queue, and only the calls are timed. */
static void run_launches(const char *count)
{
	const int burst = 100;

	for (int round = 0; round < 5; round++) {
		uint64_t spent_ns = 0;
		long made = 0;

		for (; made < atol(count); made += burst) {
			uint64_t start_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

			for (int i = 0; i < burst; i++)
				launch(0);
			spent_ns += read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
			synchronize();
		}
		REPORT("round", "\"launches\": %ld, \"cpu_ns\": %lu", made, spent_ns);
	}
}

/* Launches until its input is closed. */
static void run_server(const char *)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };

	launch(0);
	synchronize();
	REPORT("ready", "\"pid\": %d", getpid());
	while (poll(&input, 1, 1) == 0) {
		launch(KERNEL_NS / 2);
		synchronize();
	}
}

static void describe_device(const char *)
{
	char name[256] = "";
	CUdevice device;
	int version;

	CHECK(cuInit(0));
	CHECK(cuDriverGetVersion(&version));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDeviceGetName(name, sizeof(name) - 1, device));
	launch(0);
	synchronize();
	REPORT("device", "\"name\": \"%s\", \"driver\": %d, \"toolkit\": %d", name, version,
	       CUDA_VERSION);
}

int main(int count, char **arguments)
{
	static const scenario scenarios[] = {
		{ "device", describe_device },
		{ "sites", run_sites },
		{ "launches", run_launches },
		{ "server", run_server },
	};

	return run_scenario(scenarios, count, arguments);
}
