/* The steps that gpu-steps can take. Each gets the number after its '=', or else 1. */
#pragma once

#include "base/clock.h"
#include "base/common.h"
#include "standin.h"

#include <pthread.h>

/* clang-format off */
#define STEPS(X)                                                                                   \
	X(init) X(sync) X(sleep) X(counts) X(takeover) X(end_takeover) X(reset)                    \
	X(kernels) X(apis) X(graphs) X(threads) X(thread) X(churn) X(unlaunched) X(long_kernel)    \
	X(names) X(rare) X(spin) X(crowd)                                                          \
	X(background) X(stop) X(late_handler) X(slow_handler) X(forks) X(fork_worker) X(reuse_pid) \
	X(exec) X(vanish) X(doomed_worker) X(blocked_signal) X(hand_over) X(last_words)            \
	X(ranges) X(deep_ranges) X(push)                                                           \
	X(rate) X(pace) X(sites) X(hidden_sites) X(backlog) X(memory)
/* clang-format on */

#define X(name) void step_##name(long count);
STEPS(X)
#undef X

/* For functions that tests look for in stacks. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif

#define require(condition) ((condition) ? (void)0 : fail_requirement(#condition, __LINE__))
_Noreturn void fail_requirement(const char *condition, int line);

/* Launches one kernel, straight from the caller. */
STANDIN_INLINE int launch(const char *name, uint64_t duration_ns)
{
	return standin_launch(
		STANDIN_CUDA_LAUNCH_KERNEL,
		&(struct standin_operation){ .name = name, .duration_ns = duration_ns }, 1);
}

pthread_t start_thread(void *(*function)(void *), long argument);
