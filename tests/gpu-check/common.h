/* What tools/gpu-check's CUDA programs share. They report to it in lines of JSON. */
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Unbuffered, to keep its place among the lines of an injected library. */
#define REPORT(kind, format, ...)                                                                  \
	dprintf(STDOUT_FILENO, "{\"is\": \"" kind "\", " format "}\n", __VA_ARGS__)

#define CHECK(call) check(call, #call)

static inline void check(cudaError_t status, const char *call)
{
	if (status) {
		fprintf(stderr, "%s: %s (%d)\n", call, cudaGetErrorString(status), status);
		exit(1);
	}
}

static inline void check(CUresult status, const char *call)
{
	if (status) {
		fprintf(stderr, "%s: driver error %d\n", call, status);
		exit(1);
	}
}

static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000UL + time.tv_nsec;
}

/* The stand-in takes a kernel's first argument for its duration, so every kernel here has one. */
__global__ void spin(uint64_t duration_ns)
{
	uint64_t start_ns, now_ns;

	if (!duration_ns)
		return;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start_ns));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now_ns));
	while (now_ns - start_ns < duration_ns);
}

static inline void launch(uint64_t duration_ns, cudaStream_t stream = 0)
{
	spin<<<1, 1, 0, stream>>>(duration_ns);
}

static inline void synchronize(void)
{
	CHECK(cudaGetLastError());
	CHECK(cudaDeviceSynchronize());
}

static inline cudaGraphExec_t capture_graph(cudaStream_t stream, int nodes, uint64_t duration_ns)
{
	cudaGraphExec_t executable;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	for (int i = 0; i < nodes; i++)
		launch(duration_ns, stream);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&executable, graph, 0));
	return executable;
}

struct scenario {
	const char *name;
	void (*run)(const char *argument);
};

template <size_t size>
static int run_scenario(const scenario (&scenarios)[size], int count, char **arguments)
{
	for (size_t i = 0; count > 1 && i < size; i++)
		if (strcmp(arguments[1], scenarios[i].name) == 0) {
			scenarios[i].run(count > 2 ? arguments[2] : "0");
			return 0;
		}
	fprintf(stderr, "this is a part of tools/gpu-check; run that\n");
	return 2;
}
