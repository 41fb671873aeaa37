/* Says which parts of a span a history does not cover. */
#pragma once

#include "agent/query.h"

/* Each is false if memory runs out. */
bool coverage_note(struct profile *profile, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Adds a note for each gap between the sources from `first_source` on, and at the span's closed
 * ends. The sources are stretched to those ends, so there is at least one afterwards.
 */
bool coverage_show(struct profile *profile, size_t first_source, struct query_span span);
