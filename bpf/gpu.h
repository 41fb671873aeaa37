/* The triggers that a shim fires: a launch whose stack is wanted, and a batch of device work. */
#pragma once

#include "bpf/probes.h"
#include "bpf/snapshot.h"

SEC("uprobe")
int on_launch(struct machine_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct plan plan = { .kind = WIRE_LAUNCH, .pid = pid_in_scope(task) };

	plan.correlation = MACHINE_FIRST_ARGUMENT(registers);
	if (plan.pid && !take_snapshot(registers, &plan))
		count(WIRE_LOST_LAUNCHES, 1);
	return 0;
}

static __always_inline void send_batch(__u32 pid, const void *address, __u64 size, __u64 capacity)
{
	struct wire_batch *batch = bpf_ringbuf_reserve(&batch_ring, sizeof(*batch) + capacity, 0);

	if (!batch) {
		count(WIRE_LOST_BATCHES, 1);
		return;
	}
	stamp(&batch->header, WIRE_BATCH, bpf_get_current_task_btf(), pid);
	barrier_var(size);
	batch->size = size;
	if (size > capacity || bpf_probe_read_user(batch->bytes, size, address)) {
		count(WIRE_UNREADABLE_BATCHES, 1);
		bpf_ringbuf_discard(batch, BPF_RB_NO_WAKEUP);
		return;
	}
	bpf_ringbuf_submit(batch, wakeup_flag(bpf_ringbuf_query(&batch_ring, BPF_RB_AVAIL_DATA),
					      batch_ring_size));
}

SEC("uprobe")
int on_batch(struct machine_registers *registers)
{
	const void *address = (void *)MACHINE_FIRST_ARGUMENT(registers);
	__u64 size = MACHINE_SECOND_ARGUMENT(registers);
	__u32 pid = pid_in_scope(bpf_get_current_task_btf());

	if (!pid)
		return 0;
	if (size <= PROBE_BATCH_MOST / 64)
		send_batch(pid, address, size, PROBE_BATCH_MOST / 64);
	else if (size <= PROBE_BATCH_MOST / 8)
		send_batch(pid, address, size, PROBE_BATCH_MOST / 8);
	else
		send_batch(pid, address, size, PROBE_BATCH_MOST);
	return 0;
}

/* For probes that are attached only to raise their semaphores. */
SEC("uprobe")
int on_switch(void)
{
	return 0;
}
