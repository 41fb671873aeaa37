/*
 * What the thread that drains the rings sends to the thread that stores. A pointer in a message
 * stays valid because the freeing of its subject or binary is itself a later message.
 */
#pragma once

#include "capture/event.h"
#include "process/perf_map_file.h"
#include "profile/loss.h"
#include "profile/model.h"
#include "record/series.h"
#include "unwind/unwind.h"

/* A process image that has something in the recording. */
struct subject {
	struct profile_process labels; /* fixed before the first message; it owns the texts */
	int root; /* likewise: from root_open_if_other, for finding debug files */

	/* The draining thread's. */
	bool generates_code;
	struct perf_map_file perf_map; /* if so */

	/* The storing thread's. */
	uint32_t id;
	bool listed;
	struct jit_names *jit;
	struct gpu_process *gpu;
	struct {
		uint32_t id, tid, container;
		char process_name[WIRE_NAME_SIZE], name[WIRE_NAME_SIZE];
	} latest_thread;
};

enum message_kind {
	MESSAGE_START,	     /* struct message */
	MESSAGE_SAMPLE,	     /* struct stack_message */
	MESSAGE_LAUNCH,	     /* struct stack_message */
	MESSAGE_WAIT_STACK,  /* struct stack_message */
	MESSAGE_WAIT,	     /* struct wait_message */
	MESSAGE_BATCH,	     /* struct batch_message */
	MESSAGE_THREAD,	     /* struct task_message: a thread of a GPU process is new or renamed */
	MESSAGE_THREAD_EXIT, /* struct task_message */
	MESSAGE_SHIM_START,  /* struct task_message */
	MESSAGE_FORGET,	     /* struct forget_message */
	MESSAGE_RETIRE,	     /* struct retire_message */
	MESSAGE_FREE,	     /* struct free_message */
	MESSAGE_KERNEL_SYMBOL, /* struct symbol_message */
	MESSAGE_PERF_MAP,      /* struct perf_map_message */
	MESSAGE_PLACE,	       /* struct place_message */
	MESSAGE_NOTE,	       /* struct note_message */
	MESSAGE_COMMIT,	       /* struct commit_message */
};

struct message {
	uint32_t size;
	enum message_kind kind;
	uint64_t time_ns;
	struct subject *subject;
};

struct task_message {
	struct message header;
	struct wire_task task;
};

struct stack_message {
	struct message header;
	struct wire_task task;
	uint32_t cpu, correlation;
	enum unwind_end end;
	uint32_t kernel_count, user_count;
	struct unwind_frame frames[]; /* innermost first; the kernel's have only an address */
};

struct batch_message {
	struct message header;
	struct wire_task task;
	uint64_t size;
	char bytes[];
};

struct forget_message {
	struct message header;
	bool exited;
};

struct retire_message {
	struct message header;
	struct binary *binary;
};

/* For anything else that earlier messages point to. */
struct free_message {
	struct message header;
	void (*release)(void *pointer);
	void *pointer;
};

struct symbol_message {
	struct message header;
	uint64_t address;
	uint32_t size;
	char name[]; /* empty when the code is freed */
};

struct perf_map_message {
	struct message header;
	enum jit_runtime runtime;
	bool refused;
	int fd;			       /* for the receiver; -1 unless it is a new file */
	struct perf_map_growth growth; /* zeroed if there is none */
};

struct place_message {
	struct message header;
	uint64_t place;
	struct container *container; /* for the receiver to free; NULL forgets the place */
};

struct note_message {
	struct message header;
	char text[];
};

struct commit_message {
	struct message header;
	uint64_t losses[LOSS_CAUSES]; /* since the last */
	bool turns;		      /* a series goes on in a new file */
	struct series_turn turn;
};
