/* What the thread that drains the rings says of a wait. */
#pragma once

#include "record/message.h"

/* Blocked, throttled and runnable. */
#define WAIT_PARTS 3

/* The stack of a wait that is stored in several pieces. Only the storing thread looks inside. */
struct kept_stack {
	uint32_t generation; /* of the file to which the frames' IDs belong */
	size_t count;
	uint32_t *frames;	/* root first */
	ARRAY(uint64_t) pieces; /* the rows that have yet to learn their waker */
};

struct wait_message {
	struct message header;
	struct wire_task task;
	bool follows_stack;	 /* its MESSAGE_WAIT_STACK came just before */
	struct kept_stack *kept; /* where that is to be kept, or else where it was; or NULL */

	struct wire_task waker;	       /* of the first part; its PID is 0 if there is none */
	struct subject *waker_subject; /* NULL if its process is not followed */

	uint32_t part_count;
	struct profile_wait parts[WAIT_PARTS]; /* with no IDs yet */
};
