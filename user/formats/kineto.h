/*
 * A PyTorch trace between its two steps. Its events come in no order, so kineto_parse collects
 * them, and kineto_build then nests each thread's spans into stacks and joins device work to its
 * launch.
 */
#pragma once

#include "formats/importer.h"

/* Of two spans with the same times, the one that comes first here is the outer. */
enum span_kind {
	SPAN_PYTHON,
	SPAN_ANNOTATION,
	SPAN_OPERATOR,
	SPAN_CALL,
};

/* Times are as the trace gives them, without its base. */
struct kineto_span {
	int64_t start_ns, end_ns;
	uint32_t frame;
	uint32_t correlation; /* of a call, or 0 */
	uint32_t order;	      /* in the file */
	enum span_kind kind;
};

struct kineto_thread {
	uint32_t pid, tid;
	ARRAY(struct kineto_span) spans;
};

struct kineto_trace {
	struct importer *importer;
	int64_t base_ns, first_ns, last_ns;
	const char *rank; /* or NULL */
	ARRAY(struct kineto_thread) threads;
	/* Texts by PID, by kineto_thread_key and by the device's number. */
	struct hash_map process_names, thread_names, device_names;

	/*
	 * The profile's operations from here on are this trace's. Until it is built, their `launch`
	 * is the correlation, their `device` its number, and their start is without the base.
	 */
	size_t first_operation;

	struct hash_map thread_places;
	struct interner names;
	ARRAY(uint32_t) frames_by_name;
};

/* A value of an event. Numbers may be quoted, so each is kept as text. */
struct kineto_word {
	char text[47];
	uint8_t size; /* 0 if it is absent or too long */
};

struct kineto_event {
	struct kineto_word phase, category, pid, tid, start, duration;
	struct kineto_word correlation, device, stream, bytes, graph;
	struct slice name, named; /* `named` is the name among its arguments */
};

static inline uint64_t kineto_thread_key(uint32_t pid, uint32_t tid)
{
	return (uint64_t)pid << 32 | tid;
}

void kineto_parse(struct kineto_trace *trace);

/* Returns what is wrong with the event, or NULL. */
const char *kineto_add_event(struct kineto_trace *trace, const struct kineto_event *event);

void kineto_build(struct kineto_trace *trace);
