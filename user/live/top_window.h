/* What `top` knows: the last few seconds, and all that was lost since it started. It is bounded. */
#pragma once

#include "live/top_digest.h"
#include "profile/loss.h"

enum {
	TOP_LONGEST_WINDOW_SECONDS = 60,
	TOP_MESSAGES = 16,
	TOP_MESSAGE_SIZE = 512,
};

struct top_window {
	uint64_t span_ns; /* that it should cover */

	/* These follow the digests. */
	uint64_t duration_ns, samples;
	size_t count;
	struct top_digest digests[2 * TOP_LONGEST_WINDOW_SECONDS]; /* the oldest first */

	uint64_t losses[LOSS_CAUSES];
	uint64_t unread_seconds;
	size_t message_count;
	char messages[TOP_MESSAGES][TOP_MESSAGE_SIZE]; /* the oldest first */
};

/* Adds a recording's losses. */
void top_window_count_losses(struct top_window *window, const struct profile *profile);

/* Adds its rows, and drops those that are then too old. False if memory runs out. */
bool top_window_add(struct top_window *window, const struct profile *profile);

bool top_window_is_full(const struct top_window *window);

/* False if it is a repeat. */
bool top_window_add_message(struct top_window *window, const char *text);

/* Drops the digests, and keeps the rest. */
void top_window_empty(struct top_window *window);
