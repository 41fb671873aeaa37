/* The sets of labels that an agent has in use. Their number stays bounded as containers change. */
#pragma once

#include "agent/slice.h"
#include "base/clock.h"

#define SERIES_IDLE_NS (600 * NS_PER_SECOND)
#define SERIES_OTHER "[other]"

enum {
	SERIES_VALUE_SIZE = 256 /* with its NUL: a name in Kubernetes has up to 253 bytes */
};

enum series_label {
	SERIES_NAMESPACE,
	SERIES_POD,
	SERIES_CONTAINER,
	SERIES_JOB,
	SERIES_UNIT,
	SERIES_RANK,
	SERIES_LABELS
};

struct series {
	const char *values[SERIES_LABELS]; /* empty where a label does not apply */
	uint64_t hash, used_ns;
	uint64_t totals_ns[SLICE_METRICS]; /* for the table's owner */
};

/* Start with `limit` set and the rest zeroed. */
struct series_table {
	size_t limit;
	ARRAY(struct series *) all;
	struct series other; /* shared by all that found no room; `used_ns` is 0 until one has */
};

const char *series_label_name(enum series_label label);

/* Finds or adds a series. `rank` may be NULL. The result lasts until the next series_expire. */
struct series *series_find(struct series_table *table, const struct container *container,
			   const char *rank, uint64_t now_ns);

/* Forgets those that have not been asked for in SERIES_IDLE_NS. */
void series_expire(struct series_table *table, uint64_t now_ns);
void series_table_clear(struct series_table *table);

/* Copies clean text, cut between two characters if it is too long. */
void series_copy_value(char value[SERIES_VALUE_SIZE], const char *text);
