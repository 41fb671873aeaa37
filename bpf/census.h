/* Lists the threads in scope, with what only the kernel knows of those that are off the CPU. */
#pragma once

#include "bpf/census_wire.h"
#include "bpf/tasks.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct task_struct___census {
	unsigned int __state;
	int exit_state, on_cpu;
	unsigned long nvcsw, nivcsw;
	int *clear_child_tid;
};

#pragma clang attribute pop

/* The collector reads one list at a time. It sets these first. */
__u32 census_with_stacks;
__u32 census_only_tid;
static struct wire_census census_record;

/* The count of switches comes first and last, so a thread that runs in between is noticed. */
static __always_inline void describe_thread(struct wire_census *record, struct task_struct *task)
{
	struct task_struct___census *more = (void *)task;
	__u32 key = task->pid;
	struct wire_thread *thread = bpf_map_lookup_elem(&threads, &key);

	record->switches = more->nvcsw + more->nivcsw;
	barrier();
	record->on_cpu = BPF_CORE_READ_BITFIELD_PROBED(more, on_cpu);
	record->state = more->__state | more->exit_state;
	record->thread_key = key;
	record->start_ns = task->start_time;
	record->stack_top = thread && thread->exec_id == task->self_exec_id ? thread->stack_top : 0;
	record->thread_pointer = MACHINE_THREAD_POINTER(task);
	record->signal_stack = task->sas_ss_sp;
	record->signal_stack_size = task->sas_ss_size;
	record->exit_futex = (__u64)BPF_CORE_READ(more, clear_child_tid);
	record->kernel_depth = 0;
	__builtin_memset(&record->registers, 0, sizeof(record->registers));
	if (census_with_stacks && !record->on_cpu && !more->exit_state) {
		long bytes = bpf_get_task_stack(task, record->kernel, sizeof(record->kernel), 0);

		record->kernel_depth = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
		if (!(task->flags & PF_KTHREAD) && BPF_CORE_READ(task, mm, end_code))
			bpf_probe_read_kernel(&record->registers, sizeof(record->registers),
					      (void *)bpf_task_pt_regs(task));
	}
	barrier();
	record->on_cpu |= record->switches != more->nvcsw + more->nivcsw;
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct wire_census *record = &census_record;
	__u32 pid;
	__u64 depth;

	if (!task || (census_only_tid && visible_id(task) != census_only_tid))
		return 0;
	pid = pid_in_scope(task);
	if (!pid)
		return 0;
	record->header.time_ns = bpf_ktime_get_ns();
	identify(&record->header.task, task, pid);
	describe_thread(record, task);
	depth = record->kernel_depth;
	barrier_var(depth);
	if (depth <= WIRE_KERNEL_FRAMES)
		bpf_seq_write(context->meta->seq, record, WIRE_CENSUS_HEAD + depth * sizeof(__u64));
	return 0;
}
