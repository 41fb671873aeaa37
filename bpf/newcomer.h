/*
 * A frugal collector sleeps through mappings, and opens a file only once it is sampled. That must
 * happen while the process lives, so its first snapshot wakes the collector. So does the first
 * after a young process has loaded more code.
 */
#pragma once

#include "bpf/rings.h"

#define NEWCOMER_SLOTS 4096

/* By PID, what the process was at its latest snapshot. A clash costs only a wake-up. */
__u32 newcomers[NEWCOMER_SLOTS];

__noinline int is_newcomer(__u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 start_ns = task->group_leader->start_time, slot = pid;
	__u32 image = start_ns + (task->self_exec_id << 24);

	if (bpf_ktime_get_ns() - start_ns < WIRE_YOUNG_NS)
		image += task->mm->exec_vm;
	barrier_var(slot);
	slot %= NEWCOMER_SLOTS;
	if (newcomers[slot] == image)
		return false;
	newcomers[slot] = image;
	return true;
}

static __always_inline __u64 snapshot_wakeup_flag(__u32 pid, __u64 used)
{
	if (collector_is_frugal && is_newcomer(pid))
		return BPF_RB_FORCE_WAKEUP;
	return wakeup_flag(used, sample_ring_size);
}
