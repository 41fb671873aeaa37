#include "record/wait_parts.h"

#include "base/common.h"
#include "bpf/census_wire.h"

static enum wait_state blocked_state(uint32_t task_state)
{
	if (task_state & (WIRE_STATE_STOPPED | WIRE_STATE_TRACED | WIRE_STATE_FROZEN))
		return WAIT_STOPPED;
	/* Idle kernel threads cannot be interrupted either, but add nothing to the load. */
	if ((task_state & WIRE_STATE_UNINTERRUPTIBLE) && !(task_state & WIRE_STATE_NO_LOAD))
		return WAIT_UNINTERRUPTIBLE;
	return WAIT_BLOCKED;
}

uint32_t wait_parts(const struct wire_wait *wait, uint64_t from_ns, uint64_t to_ns,
		    struct profile_wait parts[WAIT_PARTS])
{
	uint64_t woken_ns = MAX(wait->woken_ns, wait->start_ns);
	const uint64_t edges[WAIT_PARTS + 1] = { wait->start_ns, woken_ns,
						 MIN(woken_ns + wait->throttled_ns, wait->end_ns),
						 wait->end_ns };
	const enum wait_state states[WAIT_PARTS] = { blocked_state(wait->state), WAIT_THROTTLED,
						     WAIT_RUNNABLE };
	uint32_t count = 0;

	for (int i = 0; i < WAIT_PARTS; i++) {
		uint64_t drawn_ns = i ? wait->end_ns - woken_ns : woken_ns - wait->start_ns;
		uint64_t start_ns = MAX(edges[i], from_ns), end_ns = MIN(edges[i + 1], to_ns);
		uint64_t weight_ns = end_ns - start_ns;

		if (start_ns >= end_ns ||
		    !(wait->flags & (i ? WIRE_QUEUED_DRAWN : WIRE_BLOCKED_DRAWN)))
			continue;
		if (drawn_ns && drawn_ns < wait->stride_ns)
			weight_ns = weight_ns * wait->stride_ns / drawn_ns;
		parts[count++] = (struct profile_wait){ .start_ns = start_ns,
							.duration_ns = end_ns - start_ns,
							.weight_ns = weight_ns,
							.state = states[i] };
	}
	return count;
}
