/* Every thread of a target at one moment: its state, its stack, and the lock that it waits for. */
#pragma once

#include "profile/profile.h"
#include "record/recorder.h"

enum dump_lock {
	DUMP_NO_LOCK,
	DUMP_FUTEX, /* of a kind that names no holder */
	DUMP_MUTEX,
	DUMP_RWLOCK,
	DUMP_GIL,
	DUMP_JOIN,
};

struct dump_thread {
	struct wire_task task;
	const char *state;
	uint32_t stack;	   /* in the profile */
	uint64_t likeness; /* the same for stacks that are shown alike */
	uint32_t named;	   /* its thread in the profile, or 0 if its stack could not be taken */

	/* What the census saw. */
	uint64_t thread_pointer, exit_futex, switches;
	bool has_moved; /* it has run since its stack was taken */
	struct {
		uint64_t address, operation, expected, gil_holder;
		bool timed;
		unsigned char around[2 * CENSUS_FUTEX_REACH];
	} futex;

	/* What follows from that. */
	enum dump_lock lock;
	uint64_t lock_address;
	const struct dump_thread *holder;
	uint32_t absent_holder; /* the ID in a lock whose holder is no thread of the dump */
	uint32_t deadlock;	/* the number of the cycle that it is in, or 0 */
	bool is_awaited;
};

/* Threads with one state and one stack. */
struct dump_group {
	const struct dump_thread **threads; /* by process, lock and ID */
	size_t count;
	unsigned interest;
};

struct dump {
	uint64_t wall_ns;
	ARRAY(struct dump_thread) threads;
	struct profile *profile;
	size_t ended; /* threads that were gone before their stacks could be taken */
	bool kernel_only;

	uint32_t deadlocks;
	size_t processes;
	ARRAY(struct dump_group) groups; /* the most telling first */
	const struct dump_thread **members;
};

/* Takes the stacks, by way of a recording at the options' path. `dump` starts zeroed. */
int dump_collect(struct dump *dump, struct recorder_options *options, struct error *error);

/* Takes only states and kernel stacks, from the files of /proc that no hung process can hold up. */
int dump_collect_from_procfs(struct dump *dump, const struct id_list *pids, struct error *error);

/* These follow either, in this order. They are false if memory runs out. */
bool dump_find_holders(struct dump *dump);
bool dump_make_groups(struct dump *dump, bool by_python);

/* Without `native`, a stack that has Python frames shows no others. */
void dump_write_text(const struct dump *dump, bool native, FILE *out);
bool dump_write_json(const struct dump *dump, FILE *out);

void dump_clear(struct dump *dump);

/* The kernel function in which a thread waits, and its system call. Either may be empty. */
const char *dump_kernel_wait(const struct dump *dump, const struct dump_thread *thread);
const char *dump_system_call(const struct dump *dump, const struct dump_thread *thread);

const char *dump_state_name(uint32_t state, bool on_cpu);

static inline const struct profile_frame *dump_frame(const struct dump *dump, uint32_t stack)
{
	return &dump->profile->frames.items[dump->profile->stacks.items[stack].frame];
}

static inline uint32_t dump_caller(const struct dump *dump, uint32_t stack)
{
	return dump->profile->stacks.items[stack].parent;
}
