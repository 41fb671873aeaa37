/* A point in time as people write it for --from and --to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct moment {
	enum {
		MOMENT_NONE,
		MOMENT_OFFSET, /* from the start of the profile */
		MOMENT_WALL,   /* since the epoch */
		MOMENT_OF_DAY, /* on the local clock */
	} kind;
	uint64_t ns;
};

/*
 * Reads `2.5s`, `now`, `-10m` (before `now_ns`), `03:10`, `03:10:20.5` or an ISO 8601 date and
 * time, whose date may also be `today` or `yesterday`.
 */
bool moment_parse(const char *text, uint64_t now_ns, struct moment *moment);

/*
 * Returns nanoseconds since the epoch, for a profile that spans these times. A time of day means
 * its occurrence nearest to the span, or the last one within it.
 */
uint64_t moment_resolve(const struct moment *moment, uint64_t start_ns, uint64_t end_ns);

/* The first occurrence of a time of day that is not before `time_ns`. */
uint64_t moment_first_from(const struct moment *of_day, uint64_t time_ns);
