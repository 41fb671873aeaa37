/* Reads a span of time from an agent's folder, and opens no more files than that needs. */
#pragma once

#include "base/error.h"
#include "profile/moment.h"
#include "profile/profile.h"

/* Since the epoch. An open end is 0 or UINT64_MAX. */
struct query_span {
	uint64_t from_ns, to_ns;
};

/* Whether `path` is a folder that holds an agent's files. */
bool query_is_history(const char *path);

/* Widens `reach`, which starts as { UINT64_MAX, 0 }, to the folder's first and last moments. */
int query_reach(const char *path, struct query_span *reach, struct error *error);

/* A time of day is the latest in a history, and as `to` the first after `from`. */
int query_resolve(const struct moment *from, const struct moment *to, struct query_span reach,
		  uint64_t now_ns, struct query_span *span, struct error *error);

/* Adds the files that the span needs, and a note on each time in it that none covers. */
int query_read(struct profile *profile, const char *path, struct query_span span, uint64_t now_ns,
	       struct error *error);

/* Drops what those files hold outside the span, if there are any. It does not count as removed by a
 * filter. */
int query_narrow(struct profile *profile, struct error *error);
