/* The states of waits, and the questions that reports ask about them. */
#pragma once

#include "profile/profile.h"

/* "blocked", and the leaf of such a wait's stack: "[blocked]". */
const char *wait_state_name(enum wait_state state);
const char *wait_state_mark(enum wait_state state);

/* Whether it takes a wake-up to end it. */
static inline bool wait_is_blocked(enum wait_state state)
{
	return state != WAIT_RUNNABLE && state != WAIT_THROTTLED;
}

struct wait_totals {
	uint64_t count, total_ns;
	uint64_t state_ns[WAIT_STATES];
	uint64_t whole_ns;     /* under stacks that are whole */
	uint64_t estimated_ns; /* of short waits that were not drawn */
	uint64_t idle_ns;      /* of the threads that are not active */
};

/* Marks in `seen` each thread that waited. False if memory runs out. */
bool waits_sum(const struct profile *profile, struct wait_totals *totals, bool *seen);

/*
 * Says of each thread whether it did work within the profile's range: at least a hundredth of that
 * of its process's busiest. The caller frees it; NULL if memory runs out.
 */
bool *waits_find_active(const struct profile *profile);

/*
 * Keeps the waits whose thread passes and whose stack has the verdict `wanted`, as far as they lie
 * in the profile's range.
 */
void waits_filter(struct profile *profile, const bool *threads, const uint8_t *stacks,
		  uint8_t wanted);

/* Forgets the wakers from processes of which no thread passes. False if memory runs out. */
bool waits_hide_wakers(struct profile *profile, const bool *threads);

/* The variance that sampling adds to a sum of the metric, divided by that sum. */
double waits_grain(const struct profile *profile, uint32_t metric);
