/* Puts CUDA into the situations that CUPTI's manual leaves open, while observer.c watches. */
#include "common.h"

#include <dlfcn.h>

#define GRAPH_NODES 500
#define IDS (UINT64_C(1) << 32)

template <typename function> static function *find_in_observer(const char *name)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *observer = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;

	if (!observer) {
		fprintf(stderr, "the driver did not load the library in CUDA_INJECTION64_PATH\n");
		exit(1);
	}
	return (function *)dlsym(observer, name);
}

static void mark(const char *label)
{
	synchronize();
	find_in_observer<void(const char *)>("observer_mark")(label);
}

static void launch_once(const char *)
{
	launch(1000);
	synchronize();
	REPORT("launched", "\"kernels\": %d", 1);
}

/* The first launch loads the module, which makes calls of its own. */
static void launch_warm(const char *)
{
	launch(1000);
	mark("warm");
	launch(1000);
	mark("launched");
}

static void report_free_memory(void)
{
	size_t free_bytes, total_bytes;

	CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
	REPORT("memory", "\"free_bytes\": %zu", free_bytes);
}

static void soak_graphs(const char *kernels)
{
	cudaStream_t stream;
	long made = 0;

	CHECK(cudaStreamCreate(&stream));
	cudaGraphExec_t graph = capture_graph(stream, GRAPH_NODES, 0);

	CHECK(cudaGraphLaunch(graph, stream));
	mark("warm");
	report_free_memory();
	for (; made < atol(kernels); made += GRAPH_NODES) {
		CHECK(cudaGraphLaunch(graph, stream));
		if (made % (20 * GRAPH_NODES) == 0)
			synchronize();
	}
	mark("soaked");
	report_free_memory();
	REPORT("launched", "\"kernels\": %ld", made);
}

/* Fills the heap's free room, so that a name that was freed does not read right by luck. */
static void overwrite_free_memory(void)
{
	for (int i = 0; i < 100000; i++) {
		size_t size = 8 + i % 64 * 8;
		void *block = malloc(size);

		if (block)
			memset(block, '#', size);
		asm volatile("" : : "r"(block) : "memory");
	}
}

static void unload_module(const char *path)
{
	uint64_t duration_ns = 1000;
	void *arguments[] = { &duration_ns };
	CUfunction kernel;
	CUmodule module;

	launch(0);
	mark("warm");
	CHECK(cuModuleLoad(&module, path));
	CHECK(cuModuleGetFunction(&kernel, module, "kernel_of_a_module"));
	CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
	synchronize();
	CHECK(cuModuleUnload(module));
	overwrite_free_memory();
	REPORT("unloaded", "\"modules\": %d", 1);
	mark("unloaded");
}

/* Uses correlation ids up with the cheapest call, unless that would take too long. */
static void wrap_ids(const char *seconds_most)
{
	const uint32_t step = 1 << 16, margin = 200;

	launch(0);
	mark("warm");
	auto last_id = find_in_observer<uint32_t()>("observer_last_id");
	uint64_t start_ns = read_clock_ns(CLOCK_MONOTONIC), first = last_id();

	/* An id that has gone down has wrapped already. */
	while (last_id() >= first && IDS - last_id() > margin) {
		for (uint32_t i = IDS - last_id() > 16 * step ? step : 1; i; i--)
			cudaGetLastError();

		double spent = (read_clock_ns(CLOCK_MONOTONIC) - start_ns) / 1e9;
		double needed = spent * (IDS - first) / (last_id() - first + 1);

		if (spent > 1 && needed > atof(seconds_most)) {
			REPORT("too_far", "\"seconds\": %.0f", needed);
			return;
		}
	}
	for (uint32_t i = 0; i < 2 * margin; i++)
		launch(1000);
	mark("wrapped");
}

static void launch_late(void)
{
	launch(1000);
	REPORT("late_launch", "\"status\": %d", cudaGetLastError());
}

/* Registered before CUDA starts, the handler runs after the injected library's. */
static void exit_unflushed(const char *)
{
	atexit(launch_late);
	for (int i = 0; i < 10; i++)
		launch(1000);
	synchronize();
	REPORT("launched", "\"kernels\": %d", 10);
}

int main(int count, char **arguments)
{
	static const scenario scenarios[] = {
		{ "once", launch_once },     { "warm", launch_warm }, { "graphs", soak_graphs },
		{ "unload", unload_module }, { "wrap", wrap_ids },    { "exit", exit_unflushed },
	};

	return run_scenario(scenarios, count, arguments);
}
