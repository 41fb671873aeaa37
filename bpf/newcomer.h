/*
 * A frugal collector sleeps through mappings, and opens a file only once it is sampled. That must
 * happen while the process lives, so its first snapshot wakes the collector. So does the first
 * after a young process has loaded more code.
 */
#pragma once

#include "bpf/python_tasks.h"
#include "bpf/rings.h"

#define NEWCOMER_SLOTS 4096
#define FAMILIAR_SLOTS 256
#define FAMILIAR_NS 1000000000

/* By PID, what the process was at its latest snapshot. A clash costs only a wake-up. */
__u32 newcomers[NEWCOMER_SLOTS];

__u64 familiar_programs[FAMILIAR_SLOTS], familiar_since_ns[FAMILIAR_SLOTS];

/* Whether the same program has just been sampled, so that the collector still has it open. */
static __always_inline bool is_familiar(struct task_struct *task, __u64 now_ns)
{
	__u64 program = program_key(task), slot = program;
	bool familiar;

	barrier_var(slot);
	slot %= FAMILIAR_SLOTS;
	familiar = familiar_programs[slot] == program &&
		   now_ns - familiar_since_ns[slot] < FAMILIAR_NS;
	familiar_programs[slot] = program;
	familiar_since_ns[slot] = now_ns;
	return familiar;
}

__noinline int is_newcomer(__u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 start_ns = task->group_leader->start_time, now_ns = bpf_ktime_get_ns(), slot = pid;
	__u32 image = start_ns + (task->self_exec_id << 24);

	if (now_ns - start_ns < WIRE_YOUNG_NS)
		image += task->mm->exec_vm;
	barrier_var(slot);
	slot %= NEWCOMER_SLOTS;
	if (newcomers[slot] == image)
		return false;
	newcomers[slot] = image;
	/* A container's libraries can be reached only through a process that is in it. */
	return task->thread_pid->level != namespace_level || !is_familiar(task, now_ns);
}
