/* The trigger for CPU samples. */
#pragma once

#include "bpf/snapshot.h"

/* The context starts with the interrupted registers. */
SEC("perf_event")
int on_timer(struct machine_registers *interrupted)
{
	__u64 start_ns = time_samples ? bpf_ktime_get_ns() : 0, address = interrupted->ip;
	__u32 pid = pid_in_scope(bpf_get_current_task_btf());

	if (!pid)
		return 0;
	struct plan plan = { .kind = WIRE_SAMPLE, .pid = pid };

	if (MACHINE_IS_KERNEL(address))
		plan.kernel_address = address;
	if (!take_snapshot(interrupted, &plan))
		count(WIRE_LOST_SAMPLES, 1);
	if (time_samples) {
		count(WIRE_TIMED_NS, bpf_ktime_get_ns() - start_ns);
		count(WIRE_TIMED_SAMPLES, 1);
		count(WIRE_TIMED_BYTES, plan.size);
	}
	return 0;
}
