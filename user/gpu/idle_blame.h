/* Writes the events of gpu-idle, and finds the stacks for those in which the host was late. */
#pragma once

#include "gpu/activity.h"
#include "gpu/backward.h"
#include "gpu/idle.h"

/* A time in which a device waited for a thread's launch. */
struct idle_gap {
	uint64_t start_ns, end_ns;
	uint32_t device, thread;
};

struct idle_blame {
	struct idle *idle;
	struct grafter grafter;
	struct backward backward;
	struct activities activities;
	ARRAY(struct idle_pool) pools;
	struct hash_map pool_places;
	uint64_t last_key, last_place; /* of the pool that was found last */
	size_t measured_hint, sampled_hint;
	uint64_t steps_left;
	bool lost_waits;
	bool out_of_memory, overflowed;
};

/* False if memory runs out. Clear it even then. */
bool idle_blame_init(struct idle_blame *blame, struct profile *profile, struct idle *idle);
void idle_blame_clear(struct idle_blame *blame);

/* Adds an event. `stack` begins with the mark of a part. */
void idle_blame_put(struct idle_blame *blame, struct idle_gap gap, uint32_t stack);

/* Takes a device's host-late times in order. Their events are complete after idle_blame_finish. */
void idle_blame_host(struct idle_blame *blame, struct idle_gap gap);
void idle_blame_finish(struct idle_blame *blame);
