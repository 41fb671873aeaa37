/* The lines of `perf script`, whose fields are optional and whose names may hold anything. */
#pragma once

#include "formats/input_stream.h"

/* The line that starts a sample: COMM [PID/]TID [[CPU]] [TIME:] [PERIOD] [EVENT:] REST */
struct perf_header {
	struct slice comm;
	struct slice event, modifiers; /* "cycles" and "ppp"; either may be empty */
	struct slice rest;
	uint32_t pid, tid; /* the PID is 0 if it is not given */
	uint64_t time_ns, period;
	bool has_time, has_period;
};

/* A frame: ADDRESS SYMBOL[+OFFSET] [(MODULE)] */
struct perf_frame {
	struct slice symbol, module; /* either may be empty */
};

static inline struct perf_header perf_empty_header(void)
{
	const struct slice none = slice_of("");

	return (struct perf_header){ .comm = none, .event = none, .modifiers = none, .rest = none };
}

bool perf_parse_header(struct slice line, struct perf_header *header);

/* For a line that only its place shows to be a header: it lacks the time, and the ID or the event.
 */
struct perf_header perf_parse_bare_header(struct slice line);

/* Takes the address off a trimmed line. False if it starts with none. */
bool perf_take_address(struct slice *line);

/* Splits what follows the address. */
struct perf_frame perf_parse_frame(struct slice text);
