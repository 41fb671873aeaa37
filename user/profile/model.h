/*
 * What a profile is made of. IDs count from 1 within one recording, and 0 means none. Times are
 * nanoseconds on the kernel's monotonic clock. The numbers of these enums are stored: only append.
 */
#pragma once

#include "base/container.h"

#include <stdbool.h>
#include <stdint.h>

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_MARK, /* not code: [truncated], [recovered], [no launch stack] */
	FRAME_JIT,
	FRAME_INLINED,
	FRAME_PYTHON,
	FRAME_DEVICE,
	FRAME_RANGE, /* an NVTX range */
};

#define MARK_TRUNCATED "[truncated]" /* the root of a stack that is not whole */
#define MARK_RECOVERED "[recovered]"
#define MARK_NO_LAUNCH_STACK "[no launch stack]"

struct profile_frame {
	enum frame_kind kind;
	const char *name;
	uint32_t module;
	const char *file; /* or NULL */
	uint32_t line;
};

/* One program image: exec starts another. */
struct profile_process {
	uint32_t pid;	    /* as the collector's namespace sees it */
	uint32_t inner_pid; /* as the process sees it */
	uint32_t parent_pid;
	uint64_t start_ns;
	const char *command; /* its arguments, or NULL if they are not known */
	const char *rank;    /* or NULL */
	const char *host;    /* NULL for the recording's own; merged recordings have several */
};

/* A thread under the names that it and its process bore: a rename or a move starts another. */
struct profile_thread {
	uint32_t process;
	uint32_t tid; /* 0 if it is not known */
	const char *process_name;
	const char *name;
	uint32_t container; /* or 0 */
};

struct profile_sample {
	uint64_t time_ns;
	uint32_t thread;
	uint32_t stack;
	uint32_t cpu;
};

enum wait_state {
	WAIT_BLOCKED,
	WAIT_UNINTERRUPTIBLE, /* blocked in state D: mostly on a disk or a lock of the kernel's */
	WAIT_RUNNABLE,	      /* waiting for a CPU */
	WAIT_THROTTLED,	      /* held back by a cgroup's quota */
	WAIT_STOPPED,	      /* by a signal or a debugger */
	WAIT_STATES
};

/*
 * A time that a thread spent off the CPU in one state. Its stack's leaf is a mark that names the
 * state. One thread's waits do not overlap. A long wait may be stored as several that abut.
 */
struct profile_wait {
	uint64_t start_ns, duration_ns;
	uint64_t weight_ns; /* more than the duration if it also stands for waits not drawn */
	enum wait_state state;
	uint32_t thread;
	uint32_t stack;
	uint32_t waker; /* the thread that ended it, or 0 */
};

/* A sample of a metric that another tool measured. */
struct weighted_sample {
	uint64_t time_ns; /* 0 if the source has no times */
	uint64_t weight;
	uint32_t metric;
	uint32_t thread; /* 0 if the source names none */
	uint32_t stack;
	uint32_t device; /* of idle time, which is not stored */
};

/* One call that queued device work. */
struct profile_launch {
	uint64_t start_ns, end_ns; /* of the call; end_ns is 0 if it is not known */
	uint32_t thread;
	uint32_t correlation;
	uint32_t launch_class; /* launches of one process and class share their stacks */
	uint32_t stack;	       /* 0 if it was not taken, or was lost */
	uint32_t ranges;       /* the stack of FRAME_RANGE frames open around the call, or 0 */
	double probability;    /* that the stack would be taken, in (0, 1] */
};

enum operation_kind {
	OPERATION_KERNEL,
	OPERATION_COPY,
	OPERATION_MEMSET,
};

/* One piece of work that a device did. */
struct profile_operation {
	uint64_t start_ns, duration_ns;
	enum operation_kind kind;
	uint32_t frame;	 /* of kind FRAME_DEVICE: its name */
	uint32_t thread; /* the launch's, or else one of its process with tid 0 */
	uint32_t launch; /* 0 if it is not known */
	uint32_t device;
	uint32_t stream;
	uint32_t graph; /* 0 outside a graph */
	uint64_t bytes; /* of a copy or memset */
	/* 0 while recording. A copy keeps it, since a filter may remove the launch that lent it. */
	uint32_t estimated_stack;
};
