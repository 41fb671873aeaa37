/*
 * Snapshots of the threads that are off the CPU now, taken without waking them. A task iterator
 * gives the registers and the kernel's stack, and the process's memory the rest. A copy is
 * discarded if its thread ran meanwhile.
 */
#pragma once

#include "bpf/census_wire.h"
#include "bpf/python_wire.h"
#include "capture/capture.h"

/* So much memory is copied on either side of a futex: the lock that it is part of. */
#define CENSUS_FUTEX_REACH 96

struct census_copy {
	const struct wire_census *thread;
	struct wire_snapshot *snapshot;
	uint64_t futex; /* the address on which it waits, or 0 */
	unsigned char around_futex[2 * CENSUS_FUTEX_REACH]; /* zeros where it cannot be read */
	uint64_t gil_holder; /* a thread pointer, if that futex is of Python's GIL */
	int memory_failure;  /* a negative errno if the process's memory could not be opened */
};

struct census_request {
	enum wire_kind kind; /* of the snapshots */
	uint32_t tid;	     /* the only thread to look at, or 0 */

	/* Sees each thread, and chooses those to copy. One that is on a CPU is never copied. */
	bool (*wants)(void *context, const struct wire_census *thread);
	/* Comes just before the records of a copy that held. It may amend the snapshot, or be NULL.
	 */
	void (*copied)(void *context, const struct census_copy *copy);
	void *context;
};

struct census_receiver {
	/* Sets `base`, `runtime` and `layout`, if the thread's process runs Python. */
	bool (*find_interpreter)(void *context, const struct wire_census *thread,
				 struct wire_interpreter *interpreter);
	/* Takes records like those of the rings: Python's, and then the snapshot. */
	void (*handle)(void *context, const struct wire_header *record);
	void *context;
};

/* The capture was made with the option `census`. */
int census_take(struct capture *capture, const struct census_request *request,
		const struct census_receiver *receiver);
