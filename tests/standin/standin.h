/*
 * What a workload uses to run work on the stand-in for the CUDA driver and CUPTI, and to learn the
 * right answer. docs/standin.md lists the modes and the guards.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STANDIN_DEVICES_MOST 64

enum standin_kind {
	STANDIN_KERNEL,
	STANDIN_COPY,
	STANDIN_PEER_COPY,
	STANDIN_MEMSET,
};

/* One operation on a device. Every field but a kernel's name may be left zero. */
struct standin_operation {
	enum standin_kind kind;
	const char *name; /* a kernel's, mangled; must stay valid until the process ends */
	uint64_t duration_ns;
	uint64_t start_ns; /* on CLOCK_MONOTONIC; 0 queues it behind its stream's other work */
	uint32_t device, stream;
	uint32_t grid[3], block[3], shared_bytes, registers;
	uint64_t bytes;
	uint8_t direction;	     /* CUpti_ActivityMemcpyKind; 0 is host to device */
	uint8_t source, destination; /* CUpti_ActivityMemoryKind; 0 follows from the direction */
	uint32_t peer;		     /* the device that a peer copy writes to */
};

/* The calls that launch work. Those of the runtime wrap the driver's, as the real ones do. */
enum standin_api {
	STANDIN_CUDA_LAUNCH_KERNEL,
	STANDIN_CUDA_CHEVRONS, /* __cudaLaunchKernel, which nvcc 13 makes of <<<>>> */
	STANDIN_CUDA_LAUNCH_KERNEL_EX,
	STANDIN_CUDA_LAUNCH_COOPERATIVE,
	STANDIN_CUDA_GRAPH_LAUNCH,
	STANDIN_CUDA_MEMCPY,
	STANDIN_CUDA_MEMCPY_ASYNC,
	STANDIN_CUDA_MEMCPY_PEER_ASYNC, /* has no per-thread variant */
	STANDIN_CUDA_MEMSET,
	STANDIN_CUDA_MEMSET_ASYNC,
	STANDIN_CU_LAUNCH_KERNEL,
	STANDIN_CU_LAUNCH_KERNEL_EX,
	STANDIN_CU_LAUNCH_COOPERATIVE,
	STANDIN_CU_GRAPH_LAUNCH,
	STANDIN_CU_MEMCPY_ASYNC,
	STANDIN_CU_MEMCPY_PEER_ASYNC,
	STANDIN_CU_MEMSET_ASYNC,
	STANDIN_API_COUNT,

	STANDIN_PER_THREAD = 0x100, /* or it in for the _ptsz or _ptds variant */
};

#define STANDIN_COUNTS(X)                                                                          \
	X(launches)	       /* launch calls, with failed ones and those that ran nothing */     \
	X(produced_operations) /* what the devices ran */                                          \
	X(produced_ns)                                                                             \
	X(delivered_operations) /* records handed to the client in buffers of its own */           \
	X(delivered_ns)		/* end - start, over those with usable times */                    \
	X(untimed_operations)	/* delivered, but with a zero or a reversed time */                \
	X(dropped_operations)	/* what cuptiActivityGetNumDroppedRecords has reported or will */  \
	X(buffers_requested)                                                                       \
	X(buffers_completed)                                                                       \
	X(foreign_buffers) /* handed to the client, which had not issued them */                   \
	X(checked_buffers) /* walked by the real libcupti */                                       \
	X(flushes)                                                                                 \
	X(forced_flushes)                                                                          \
	X(injections)	     /* calls of InitializeInjection */                                    \
	X(cupti_touched)     /* 1 once any CUPTI function has been called */                       \
	X(subscribed)	     /* now */                                                             \
	X(enabled_callbacks) /* how many (domain, id) pairs, now */                                \
	X(enabled_kinds)     /* bit n for CUpti_ActivityKind n, now */

struct standin_counts {
#define X(name) uint64_t name;
	STANDIN_COUNTS(X)
#undef X
};

/* Changes modes, written as in STANDIN_MODES: "name=number,name". Aborts on an unknown one. */
void standin_set(const char *modes);

/* Before the driver starts, names a device and makes it and those below it exist. */
void standin_name_device(uint32_t device, const char *name);

/* Calls cuInit, which loads the library in CUDA_INJECTION64_PATH. The first launch does it too. */
void standin_init(void);

/*
 * Makes one launch call, directly from the calling function, that runs these operations: one, or
 * any number for a graph, which is identified by the address `operations`. Returns the call's
 * status, 0 for success.
 */
static inline int standin_launch(int api, const struct standin_operation *operations, size_t count);

/* Runs work under a correlation id that no callback sees, like work queued before tracing. */
void standin_run_unlaunched(const struct standin_operation *operations, size_t count);

/* Waits for all work, by cudaDeviceSynchronize. Work unfinished at exit has no usable times. */
void standin_synchronize(void);

/* A rival client registers its own buffer callbacks and clock, and later disables the kinds. */
void standin_begin_takeover(void);
void standin_end_takeover(void);

/* CUPTI announces a fatal error and finalises itself. */
void standin_fatal_error(void);

/*
 * Makes this thread's next launch call begin and end at these CLOCK_MONOTONIC times, as far as
 * cuptiGetTimestamp tells. standin_pinned_ns gives the time inside that call, and 0 elsewhere.
 */
void standin_pin_call(uint64_t entry_ns, uint64_t exit_ns);
uint64_t standin_pinned_ns(void);

struct standin_counts standin_counts(void);
bool standin_callback_enabled(uint32_t domain, uint32_t callback_id);

/* Writes the PID and the counts as one line of JSON. */
void standin_write_counts(int fd);

#include "standin_launch.h"
