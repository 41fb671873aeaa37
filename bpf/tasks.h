/* Who is running, and whether it is in scope. */
#pragma once

#include "vmlinux/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "bpf/places.h"
#include "bpf/wire.h"

const volatile bool scope_is_all, time_samples;
const volatile __u32 own_pids[2]; /* the profiler's processes, which stay out of the profile */

__u32 helper_pids[2]; /* more of them, which start after the programs are loaded */
__u32 namespace_level;
__u64 namespace_address;
__u64 learned_ns; /* when those two were set */
__u64 counters[WIRE_COUNTERS];

/*
 * Start times of processes in scope that have just left the map, by PID. Tearing a process down
 * takes CPU time after its last tracepoint, and this needs no later event to clean it.
 */
#define EXITING_SLOTS 4096
__u64 exiting[EXITING_SLOTS];

/* Both are preallocated, which timer programs need before Linux 6.1. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__type(key, __u32);
	__type(value, __u32);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, struct wire_thread);
} threads SEC(".maps");

static __always_inline void count(enum wire_counter counter, __u64 amount)
{
	__sync_fetch_and_add(&counters[counter], amount);
}

static __always_inline bool is_ours(__u32 pid)
{
	return pid == own_pids[0] || pid == own_pids[1] || pid == helper_pids[0] ||
	       pid == helper_pids[1];
}

static __always_inline struct upid *number_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* The task's ID in our namespace, or 0. The kernel's helper would miss nested namespaces. */
static __noinline __u32 visible_id(struct task_struct *task)
{
	struct upid *number;
	struct pid *pid;

	if (!namespace_level)
		return task->pid;
	pid = BPF_CORE_READ(task, thread_pid);
	if (!pid || BPF_CORE_READ(pid, level) < namespace_level)
		return 0;
	number = number_at(pid, namespace_level);
	return (__u64)BPF_CORE_READ(number, ns) == namespace_address ? BPF_CORE_READ(number, nr)
								     : 0;
}

static __noinline __u32 inner_id(struct task_struct *task)
{
	__u32 level = task->thread_pid->level;
	struct upid *number;

	if (!level)
		return task->pid;
	number = number_at(BPF_CORE_READ(task, thread_pid), level);
	return BPF_CORE_READ(number, nr);
}

static __always_inline bool is_in_tree(struct task_struct *task, __u32 pid)
{
	__u32 *scope = bpf_map_lookup_elem(&processes, &pid);

	if (scope)
		return *scope == WIRE_SCOPE_NOW;
	return (task->flags & PF_EXITING) &&
	       exiting[pid % EXITING_SLOTS] == task->group_leader->start_time;
}

/*
 * The PID of the task's process if the task is in scope, or else 0. It sends the paths of cgroups
 * that are new, so call it before reserving a record.
 */
static __noinline __u32 pid_in_scope(struct task_struct *task)
{
	__u32 pid = visible_id(task->group_leader);

	if (!pid || is_ours(pid))
		return 0;
	if (!scope_is_all && !scope_is_cgroups && !is_in_tree(task, pid))
		return 0;
	return place_visit(task) ? pid : 0;
}

/* The same, but a process that has left the scope's cgroups counts: its entries need upkeep. */
static __always_inline __u32 pid_followed(struct task_struct *task)
{
	__u32 pid = pid_in_scope(task);

	if (pid || !scope_is_cgroups)
		return pid;
	pid = visible_id(task->group_leader);
	if (!pid || pid == own_pids[0] || pid == own_pids[1])
		return 0;
	return bpf_map_lookup_elem(&processes, &pid) ? pid : 0;
}

/* Two plain loads cost less than a helper whose code is in no cache. */
static __always_inline void copy_name(char *name, struct task_struct *task)
{
	const __u64 *words = (const void *)task->comm;

	((__u64 *)name)[0] = words[0];
	((__u64 *)name)[1] = words[1];
}

static __noinline void identify(struct wire_task *out, struct task_struct *task, __u32 pid)
{
	struct task_struct *leader = task->group_leader;

	out->pid = pid;
	out->tid = visible_id(task);
	out->inner_pid = inner_id(leader);
	out->inner_tid = inner_id(task);
	out->start_ns = leader->start_time;
	out->exec_id = task->self_exec_id;
	out->place = place_of(task);
	out->start_stack = task->mm->start_stack;
	copy_name(out->process_name, leader);
	copy_name(out->name, task);
}

/* Stamps a record after its reservation, so that the collector's watermark holds. */
static __always_inline void stamp(struct wire_header *header, enum wire_kind kind,
				  struct task_struct *task, __u32 pid)
{
	header->time_ns = bpf_ktime_get_ns();
	header->kind = kind;
	header->cpu = bpf_get_smp_processor_id();
	identify(&header->task, task, pid);
}

static __always_inline void remember_thread(struct task_struct *task, __u64 stack_top)
{
	struct wire_thread thread = { .stack_top = stack_top, .exec_id = task->self_exec_id };
	__u32 key = task->pid;

	if (bpf_map_update_elem(&threads, &key, &thread, BPF_ANY) && stack_top)
		count(WIRE_LOST_MAP_ENTRIES, 1);
}

/* The top of the thread's stack, or 0 if it has yet to be learned. */
static __noinline __u64 known_stack_top(struct task_struct *task)
{
	__u32 key = task->pid;
	struct wire_thread *thread = bpf_map_lookup_elem(&threads, &key);

	if (thread)
		return thread->exec_id == task->self_exec_id ? thread->stack_top : 0;
	/* The collector only updates entries, so that it cannot leave one for a dead thread. */
	if (!(task->flags & PF_EXITING))
		remember_thread(task, 0);
	return 0;
}
