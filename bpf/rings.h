/* The rings. Lifecycle records and device batches have their own, which samples cannot fill. */
#pragma once

#include "bpf/tasks.h"

const volatile __u32 cpus_per_ring = 1, sample_ring_count = 1;
const volatile bool collector_is_frugal;
const volatile __u64 sample_ring_size, task_ring_size, batch_ring_size;

/*
 * The collector sets the sizes. These are not in an array of maps, because each update of one
 * waits for an RCU grace period.
 */
struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, MACHINE_PAGE);
} task_ring SEC(".maps"), batch_ring SEC(".maps"), samples0 SEC(".maps"), samples1 SEC(".maps"),
	samples2 SEC(".maps"), samples3 SEC(".maps"), samples4 SEC(".maps"), samples5 SEC(".maps"),
	samples6 SEC(".maps"), samples7 SEC(".maps");

static __always_inline __u32 sample_ring_index(void)
{
	return bpf_get_smp_processor_id() / cpus_per_ring;
}

/* The tests of the count let the verifier skip the rings that are not in use. */
static __always_inline void *sample_ring(__u32 index)
{
	if (sample_ring_count <= 1 || index == 0)
		return &samples0;
	if (sample_ring_count <= 2 || index == 1)
		return &samples1;
	if (sample_ring_count <= 3 || index == 2)
		return &samples2;
	if (sample_ring_count <= 4 || index == 3)
		return &samples3;
	if (index == 4)
		return &samples4;
	if (index == 5)
		return &samples5;
	return index == 6 ? &samples6 : &samples7;
}

/* The collector comes by on a timer. Waking it costs an interrupt, so do so only as a ring fills.
 */
static __always_inline __u64 wakeup_flag(__u64 used, __u64 size)
{
	return used > (collector_is_frugal ? size / 4 : size / 8) ? BPF_RB_FORCE_WAKEUP
								  : BPF_RB_NO_WAKEUP;
}
