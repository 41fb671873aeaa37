/* What the idle time comes to once the filters are applied: how much, why, and on which rank. */
#pragma once

#include "gpu/idle.h"

#define VERDICT_CAUSES_MOST 5

/* The time from first work to last, within --from and --to. */
struct time_budget {
	uint64_t compute_ns;
	uint64_t communication_ns; /* with no other work under way */
	uint64_t idle_ns;
};

struct verdict_device {
	const struct profile_device *device;
	struct time_budget time; /* with the work of processes that a filter removed */
};

struct verdict_rank {
	const char *name;
	struct time_budget time; /* summed over its devices */
	bool communicates, is_straggler;
};

struct cause_frame {
	struct profile_frame frame;
	bool is_own;   /* the program's, and not a library's */
	bool is_shown; /* in the short form */
};

/* A stack and all beneath it. No cause is within another. */
struct verdict_cause {
	enum idle_part part;
	uint64_t total_ns, witnesses;
	/* Root first, without the kernel's and the interpreter's own. */
	ARRAY(struct cause_frame) frames;
	size_t depth; /* any further frames hold over nine tenths of its time */
};

struct verdict {
	const struct idle *idle;
	struct time_budget time; /* summed over the devices */
	ARRAY(struct verdict_device) devices;

	/* Of the idle time that the filters kept. */
	uint64_t kept_ns, parts_ns[IDLE_PARTS], blanks_ns[IDLE_BLANKS];
	uint64_t witnesses;
	struct verdict_cause causes[VERDICT_CAUSES_MOST]; /* the largest first */
	size_t cause_count;
	struct interner names; /* of their frames, where those are not the profile's */

	ARRAY(struct verdict_rank) ranks; /* none unless there are several */
	struct time_budget typical;	  /* of the rank with the median share of communication */
};

/* `verdict` points into the other two. Clear it even after a failure. */
int verdict_reach(const struct profile *profile, const struct idle *idle, struct verdict *verdict,
		  struct error *error);
void verdict_clear(struct verdict *verdict);

static inline uint64_t budget_busy_ns(struct time_budget time)
{
	return time.compute_ns + time.communication_ns;
}

static inline uint64_t budget_total_ns(struct time_budget time)
{
	return budget_busy_ns(time) + time.idle_ns;
}
