/* A slice, summed by stack and laid out in the order in which it is sent. */
#pragma once

#include "agent/series.h"
#include "formats/push.h"

/* The stacks of one metric, container and rank. */
struct push_group {
	enum metric metric;
	uint32_t thread; /* one of its own */
	size_t first, count;
};

/* The order depends on the slice's rows alone, so a count of stacks marks the progress. */
struct push_batch {
	struct profile *profile;
	ARRAY(struct push_group) groups;
	struct push_stack *stacks;
	size_t stack_count;
};

/* Room for the texts of a part's labels. */
struct push_label_texts {
	char names[PUSH_LABEL_LIMIT][SERIES_VALUE_SIZE];
	char values[PUSH_LABEL_LIMIT][SERIES_VALUE_SIZE];
};

/* Adds frames to the profile. False if memory runs out; clear the batch either way. */
bool push_batch_build(struct profile *profile, struct push_batch *batch);
void push_batch_clear(struct push_batch *batch);

/* Sets the part's labels: the series' own, and then the recording's. */
void push_batch_label(struct push_part *part, const struct series *series,
		      struct push_label_texts *texts);
