/* Holds each Python stack until its snapshot comes, merges the two, and counts what is missing. */
#pragma once

#include "bpf/python_wire.h"
#include "record/python_watch.h"

struct python_stacks;

struct python_stacks *python_stacks_new(struct capture *capture, struct outbox *outbox,
					struct python_watch *watch);
void python_stacks_free(struct python_stacks *stacks);

void python_stacks_add_text(struct python_stacks *stacks, const struct wire_python_text *text);
void python_stacks_add(struct python_stacks *stacks, const struct wire_python_stack *stack);

/* `walk` is the snapshot's. Send it before the next event. Returns how many frames were read. */
size_t python_stacks_merge(struct python_stacks *stacks, struct process *process,
			   const struct wire_snapshot *snapshot, struct unwind_result *walk);

/* Call it often, between events. */
void python_stacks_expire(struct python_stacks *stacks);
