/* Keeps the task maps true through fork, exec, exit and rename, and tells the collector. */
#pragma once

#include "bpf/probes.h"
#include "bpf/python_tasks.h"
#include "bpf/rings.h"

static __always_inline void add_task_time(const __u64 *start_ns)
{
	if (time_samples)
		count(WIRE_TIMED_TASKS_NS, bpf_ktime_get_ns() - *start_ns);
}

#define TIME_THIS_PROGRAM                                                                          \
	__attribute__((cleanup(add_task_time), unused)) const __u64 program_start_ns =             \
		time_samples ? bpf_ktime_get_ns() : 0

static __always_inline void *reserve_task_event(__u64 size)
{
	void *record = bpf_ringbuf_reserve(&task_ring, size, 0);

	if (!record)
		count(WIRE_LOST_TASK_EVENTS, 1);
	return record;
}

static __always_inline void submit_task_event(void *record)
{
	__u64 used = bpf_ringbuf_query(&task_ring, BPF_RB_AVAIL_DATA);

	bpf_ringbuf_submit(record, wakeup_flag(used, task_ring_size));
}

static __always_inline __u64 user_stack_pointer(struct task_struct *task)
{
	__u64 sp = 0;

	bpf_probe_read_kernel(&sp, sizeof(sp),
			      (void *)bpf_task_pt_regs(task) +
				      __builtin_offsetof(struct machine_registers, sp));
	return sp;
}

/* The collector runs this once, by hand, so that both sides learn which namespaces it is in. */
SEC("raw_tp")
int learn_namespace(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *number;

	learned_ns = bpf_ktime_get_ns();
	namespace_level = BPF_CORE_READ(pid, level);
	number = number_at(pid, namespace_level);
	namespace_address = (__u64)BPF_CORE_READ(number, ns);
	return 0;
}

/* Writes a new process's scope afresh: an earlier owner of its PID may have left an entry. */
static __always_inline void inherit_scope(struct task_struct *child, bool in_scope)
{
	__u32 pid = visible_id(child), scope = WIRE_SCOPE_NOW;

	if (!in_scope)
		bpf_map_delete_elem(&processes, &pid);
	else if (bpf_map_update_elem(&processes, &pid, &scope, BPF_ANY))
		count(WIRE_LOST_MAP_ENTRIES, 1);
}

/* Unlike sched_process_fork, this sees I/O workers too. */
SEC("tp_btf/task_newtask")
int on_fork(__u64 *arguments)
{
	TIME_THIS_PROGRAM;
	struct task_struct *child = (void *)arguments[0], *parent = bpf_get_current_task_btf();
	__u32 parent_pid = pid_followed(parent), pid;
	struct wire_fork *record;
	__u64 sp;

	if (!scope_is_all && child->pid == child->tgid)
		inherit_scope(child, scope_is_cgroups ? pid_in_scope(child) : parent_pid);
	pid = pid_followed(child);
	if (!pid)
		return 0;
	sp = user_stack_pointer(child);
	if (sp == user_stack_pointer(parent))
		sp = parent_pid ? known_stack_top(parent) : 0;
	remember_thread(child, sp);
	python_fork(child, pid, parent_pid);

	record = reserve_task_event(sizeof(*record));
	if (!record)
		return 0;
	stamp(&record->header, WIRE_FORK, child, pid);
	identify(&record->parent, parent, parent_pid);
	submit_task_event(record);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	TIME_THIS_PROGRAM;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 old_key = arguments[1], pid = visible_id(task);
	__u32 *scope = bpf_map_lookup_elem(&processes, &pid);
	__u64 size = task->mm->arg_end - task->mm->arg_start;
	struct wire_exec *record;
	__u64 program;
	bool is_new;

	if (scope)
		*scope = WIRE_SCOPE_NOW;
	if (!pid_followed(task))
		return 0;
	/* A thread that was not the leader has just taken over the leader's ID. */
	bpf_map_delete_elem(&threads, &old_key);
	remember_thread(task, task->mm->start_stack);
	program = program_key(task);
	is_new = python_exec(task, pid, program);

	record = reserve_task_event(sizeof(*record));
	if (!record)
		return 0;
	stamp(&record->header, WIRE_EXEC, task, pid);
	record->program = program;
	record->start_code = task->mm->start_code;
	record->is_new = is_new;
	barrier_var(size);
	if (size > WIRE_COMMAND_SIZE)
		size = WIRE_COMMAND_SIZE;
	record->command_size = size;
	if (bpf_probe_read_user(record->command, size, (void *)task->mm->arg_start))
		record->command_size = 0;
	/*
	 * It may be an interpreter, whose frames cannot be read until the collector has seen it. Or
	 * it starts a container, whose names can be read only while that runs.
	 */
	if (is_new || record->header.task.inner_pid == 1)
		bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	else
		submit_task_event(record);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(void)
{
	TIME_THIS_PROGRAM;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 key = task->pid, pid = pid_followed(task);
	bool last_thread = task->signal->live.counter == 0;
	struct wire_exit *record;

	if (!pid)
		return 0;
	bpf_map_delete_elem(&threads, &key);
	if (last_thread) {
		exiting[pid % EXITING_SLOTS] = task->group_leader->start_time;
		bpf_map_delete_elem(&processes, &pid);
	}

	record = reserve_task_event(sizeof(*record));
	if (!record)
		return 0;
	stamp(&record->header, WIRE_EXIT, task, pid);
	record->last_thread = last_thread;
	submit_task_event(record);
	return 0;
}

bool shims_are_awaited;

static __always_inline bool is_shim_name(const char *name)
{
	static const char shim[WIRE_NAME_SIZE] = SHIM_THREAD_NAME;

#pragma unroll
	for (unsigned i = 0; i < sizeof(SHIM_THREAD_NAME); i++)
		if (name[i] != shim[i])
			return false;
	return true;
}

SEC("tp_btf/task_rename")
int on_rename(__u64 *arguments)
{
	TIME_THIS_PROGRAM;
	struct task_struct *task = (void *)arguments[0];
	__u32 pid = pid_followed(task);
	struct wire_rename *record;
	struct wire_task *renamed;

	if (!pid)
		return 0;
	record = reserve_task_event(sizeof(*record));
	if (!record)
		return 0;
	stamp(&record->header, WIRE_RENAME, task, pid);
	renamed = &record->header.task;
	bpf_probe_read_kernel_str(renamed->name, WIRE_NAME_SIZE, (void *)arguments[1]);
	if (renamed->tid == pid)
		__builtin_memcpy(renamed->process_name, renamed->name, WIRE_NAME_SIZE);
	if (!shims_are_awaited || !is_shim_name(renamed->name)) {
		submit_task_event(record);
		return 0;
	}
	/* A shim has started. Its work would be lost until the collector attaches, so it waits. */
	if ((__u32)task->pid == (__u32)bpf_get_current_pid_tgid())
		bpf_send_signal_thread(SHIM_ANSWER_SIGNAL);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}

/* Loaded only for a scope of cgroups. A process may be idle, and its shim is attached only now. */
SEC("tp_btf/cgroup_attach_task")
int on_migration(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[2];
	__u32 pid, scope = WIRE_SCOPE_NOW;
	__u64 place = place_of(task);
	struct wire_header *record;

	/* An earlier set may have had this number, if it differed only where no controller is. */
	if (has_cgroup_v1)
		bpf_map_delete_elem(&places, &place);
	pid = pid_in_scope(task);
	if (!pid || bpf_map_lookup_elem(&processes, &pid))
		return 0;
	if (bpf_map_update_elem(&processes, &pid, &scope, BPF_ANY))
		count(WIRE_LOST_MAP_ENTRIES, 1);
	record = reserve_task_event(sizeof(*record));
	if (!record)
		return 0;
	stamp(record, WIRE_ENTER, task, pid);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}
