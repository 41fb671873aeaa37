/*
 * Adds stacks to a loaded profile by putting one beneath another. A graft that would pass
 * PROFILE_DEPTH_LIMIT, or the limit of added frames, ends in [truncated] instead.
 */
#pragma once

#include "profile/profile.h"

/* Zero it but for `profile`. After running out of memory, every call returns 0. */
struct grafter {
	struct profile *profile;
	struct hash_map children, grafts;
	ARRAY(uint32_t) depths, path;
	bool out_of_memory;
};

/* Returns a new stack of one mark. `name` must outlive the profile. */
uint32_t graft_mark(struct grafter *grafter, const char *name);

/* Returns `base` continued by one frame. */
uint32_t graft_frame(struct grafter *grafter, uint32_t base, uint32_t frame);

/* Returns `base` continued by the frames of `stack`. Either may be 0. */
uint32_t graft_stack(struct grafter *grafter, uint32_t base, uint32_t stack);

void grafter_clear(struct grafter *grafter);
