/*
 * Puts a device's clock on the host's. Few runtimes will read both at once, but every command
 * bounds the offset between them: it was queued during its call, and ended before we heard of it.
 * The estimate starts at 0 and moves only when a command contradicts it, so it is exact for a
 * device that uses the host's clock, and follows the drift and steps of any other.
 */
#pragma once

#include "shim/libc.h"

struct device_times {
	uint64_t queued_ns, start_ns, end_ns;
};

/* Of the host's time less the device's. */
struct offset_bounds {
	int64_t least_ns, most_ns;
};

static inline struct offset_bounds alignment_bound(struct device_times times, uint64_t called_ns,
						   uint64_t returned_ns, uint64_t noticed_ns)
{
	struct offset_bounds bounds = { (int64_t)(called_ns - times.start_ns),
					(int64_t)(noticed_ns - times.end_ns) };

	if (times.queued_ns && times.queued_ns <= times.start_ns) {
		bounds.least_ns = (int64_t)(called_ns - times.queued_ns);
		bounds.most_ns = MIN(bounds.most_ns, (int64_t)(returned_ns - times.queued_ns));
	}
	bounds.most_ns = MAX(bounds.most_ns, bounds.least_ns);
	return bounds;
}

/*
 * The lower bound is the tight one, since a call may block for long after it has queued its
 * command. So an estimate that is too high falls as far below the upper bound as it was above it.
 */
static inline int64_t alignment_fit(int64_t offset_ns, struct offset_bounds bounds)
{
	uint64_t excess_ns = (uint64_t)offset_ns - bounds.most_ns;
	uint64_t width_ns = (uint64_t)bounds.most_ns - bounds.least_ns;

	if (offset_ns <= bounds.most_ns)
		return MAX(offset_ns, bounds.least_ns);
	return (int64_t)(bounds.most_ns - MIN(excess_ns, width_ns));
}
