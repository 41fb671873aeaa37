/* The record through which a time off the CPU crosses to the collector. */
#pragma once

#include "bpf/wire.h"

/* A wait of this length is always kept. */
#define WIRE_LONG_WAIT_NS 1000000000
/* The stride starts here, and doubles for each so many waits that were drawn over the budget. */
#define WIRE_LEAST_STRIDE_NS 1024
#define WIRE_DRAWS_TO_DOUBLE 32

/* A snapshot's `kernel_address`, where all that is known is that it is in the scheduler. */
#define WIRE_IN_SCHEDULER (~0ULL)

enum wire_wait_flag {
	/* The parts before and after `woken_ns` are drawn each by its own length. */
	WIRE_BLOCKED_DRAWN = 1 << 0,
	WIRE_QUEUED_DRAWN = 1 << 1,
	/* The thread's next snapshot of the kind WIRE_WAIT_STACK belongs to this wait. */
	WIRE_STACK_FOLLOWS = 1 << 2,
	/* The wait is not over, and the hook will not see it end: its stack must be taken now. */
	WIRE_STACK_MISSED = 1 << 3,
	/* The wait was ended by the exit of the whole process. */
	WIRE_PROCESS_ENDS = 1 << 4,
};

struct wire_wait {
	struct wire_header header;
	__u64 start_ns, woken_ns, end_ns;
	__u64 throttled_ns; /* of the time after `woken_ns` */
	__u64 switches;	    /* how often the thread has left a CPU */
	__u32 stride_ns;    /* a shorter part was drawn with odds of its length in this */
	__u32 state;	    /* the task's, at `start_ns` */
	__u32 flags, thread_key;
	struct wire_task waker; /* its PID is 0 if there is none */
};

enum wire_wait_counter {
	WIRE_WAITS_NO_ROOM,
	WIRE_WAITS_UNMARKED,
	WIRE_WAIT_COUNTERS
};
