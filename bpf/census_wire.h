/* What the task iterator says of each thread in scope. */
#pragma once

#include "bpf/wire.h"

/* Bits of a task's state, which tracing has made part of the kernel's interface. */
enum wire_task_state {
	WIRE_STATE_SLEEPING = 0x1,
	WIRE_STATE_UNINTERRUPTIBLE = 0x2,
	WIRE_STATE_STOPPED = 0x4,
	WIRE_STATE_TRACED = 0x8,
	WIRE_STATE_DEAD = 0x10,
	WIRE_STATE_ZOMBIE = 0x20,
	WIRE_STATE_PARKED = 0x40,
	WIRE_STATE_NO_LOAD = 0x400,
	WIRE_STATE_FROZEN = 0x8000,
};

struct wire_census {
	struct wire_header header; /* the kind and the CPU are not set */
	__u32 thread_key;
	__u32 state; /* 0 if it runs, or waits for a CPU */
	__u32 on_cpu;
	__u32 kernel_depth;
	__u64 switches; /* how often it has left a CPU */
	__u64 start_ns; /* of the thread */

	__u64 stack_top; /* 0 if it is not known */
	__u64 thread_pointer, signal_stack, signal_stack_size;
	__u64 exit_futex;		    /* which the kernel wakes when the thread ends */
	struct machine_registers registers; /* zeros if it has no program */
	__u64 kernel[WIRE_KERNEL_FRAMES];   /* only `kernel_depth`, innermost first */
};

#define WIRE_CENSUS_HEAD __builtin_offsetof(struct wire_census, kernel)
