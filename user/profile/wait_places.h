/* Where threads waited, told by the two frames of each stack that say most. */
#pragma once

#include "profile/waits.h"

struct wait_frames {
	uint32_t caller; /* the innermost of the program's own, not of a runtime's; or 0 */
	uint32_t kernel; /* the function that slept, or 0 */
};

/* By stack, for the caller to free; NULL if memory runs out. */
struct wait_frames *wait_places_find_frames(const struct profile *profile);

struct wait_place {
	enum wait_state state;
	struct wait_frames frames;
	uint64_t total_ns;
	uint32_t waker;	   /* a thread of the name that ended most of that time, or 0 */
	uint64_t waker_ns; /* how much */
};

struct wait_places {
	ARRAY(struct wait_place) places; /* the most time first */
};

/* False if memory runs out. The caller frees the array either way. */
bool wait_places_find(const struct profile *profile, struct wait_places *result);
