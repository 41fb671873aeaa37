/*
 * Follows the history as it grows, a slice at a time. Rows are only appended, so their IDs mark a
 * place exactly, and the cost of a slice does not depend on the size of its file.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum {
	SLICE_METRICS = METRIC_WAIT + 1, /* CPU, GPU and wait */
	SLICE_ROW_LIMIT = 50000,	 /* of each */
};

/* A place in the history. A zeroed one is before all of it. */
struct slice_mark {
	uint64_t sequence;	      /* of a file, which may not exist yet */
	uint64_t rows[SLICE_METRICS]; /* the last ID that has been passed in each table */
	uint64_t wall_ns;	      /* the time reached, or 0 */
};

static inline bool slice_mark_has_rows(const struct slice_mark *mark)
{
	return mark->rows[METRIC_CPU] || mark->rows[METRIC_GPU] || mark->rows[METRIC_WAIT];
}

/* Why some history could not be followed. */
enum slice_miss {
	MISS_DELETED,
	MISS_UNREADABLE,
	SLICE_MISSES
};

struct slice_request {
	int folder;
	uint64_t span_ns;   /* how much to take, where much more is waiting */
	uint64_t oldest_ns; /* a slice that ends before this is only counted */
	bool with_stacks;   /* or else only who ran, and for how long */
};

struct slice {
	struct slice_mark from, to; /* within one file; `to.sequence` is 0 until it is chosen */
	struct slice_mark next;	    /* `to`, or the start of the next file */
	uint64_t start_ns, end_ns;
	struct profile *profile; /* NULL if there are no rows, or they are too old */
	bool more;		 /* is waiting already */
	uint64_t missed_ns[SLICE_MISSES];
};

/* Finds the end of what the folder holds now. */
int slice_find_end(int folder, struct slice_mark *end);

/*
 * Reads what follows `slice->from`, as far as `slice->to` if that is set; the rest is zeroed. The
 * same two marks give the same profile. After a failure, ask again later.
 */
int slice_read(const struct slice_request *request, struct slice *slice);

/* The number of samples, operations and waits. */
uint64_t slice_count_events(const struct slice *slice);

const char *slice_miss_name(enum slice_miss miss);
