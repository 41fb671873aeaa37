/*
 * PyTorch launches a device's backward pass from a thread of its own, while the thread that called
 * backward() waits. This puts that thread's stacks beneath the caller's. See docs/idle.md.
 */
#pragma once

#include "base/error.h"
#include "profile/graft.h"

#define MARK_HAND_OVER "[hand-over to autograd]"

/* From this time on, the backward pass of a process ran for this stack; or for none, if 0. */
struct backward_caller {
	uint64_t time_ns;
	uint32_t process, stack;
};

struct backward {
	struct grafter *grafter;
	bool *is_autograd;		       /* by thread; NULL if none is */
	ARRAY(struct backward_caller) callers; /* by process, then by time */
	uint32_t mark;
};

/* False if memory runs out. Clear it even then. */
bool backward_init(struct backward *backward, struct grafter *grafter);
void backward_clear(struct backward *backward);

/* Returns a stack that `thread` had at this time, beneath its caller's if it has one. */
uint32_t backward_place(const struct backward *backward, uint32_t thread, uint64_t time_ns,
			uint32_t stack);

/* Does so for the `stack` of every operation. Call it after gpu_attribute, before any filter. */
int backward_hand_over(struct profile *profile, struct error *error);
