/*
 * A folder of recordings, one for each stretch of time. A file keeps its name for life:
 *
 *     stackfuse-00000042-20260301T030000Z-3600s.db
 *
 * The number orders the files, whatever the wall clock did. The time (UTC) and the length are the
 * file's planned span, which may end sooner. Only the file with the highest number is ever written.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"

enum {
	HISTORY_NAME_SIZE = 64,
	HISTORY_BARE_BYTES = 4096, /* a file that is no larger has not been set up */
};

struct history_file {
	uint64_t sequence;
	int64_t start_ns, limit_ns; /* since the epoch, in whole seconds */
	char name[HISTORY_NAME_SIZE];
};

struct history_list {
	ARRAY(struct history_file) files; /* by sequence */
};

/* Rounds the span outwards. */
struct history_file history_name(uint64_t sequence, int64_t start_ns, int64_t limit_ns);

/* False unless `name` is exactly one that history_name gives. */
bool history_parse(const char *name, struct history_file *file);

/* Lists the regular files that have such names. It opens none. Free `list->files.items`. */
int history_list(int folder, struct history_list *list);

/*
 * Opens the folder for an agent, making it if need be, and returns a descriptor. No other agent can
 * have the folder until every copy of that descriptor is closed.
 */
int history_claim(const char *path, struct error *error);
