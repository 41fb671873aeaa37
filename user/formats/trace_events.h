/* The events of a trace in Chrome's JSON format, and the tracks that they lie on. */
#pragma once

#include "formats/formats.h"
#include "formats/json.h"

struct trace_track {
	uint32_t pid, tid;
};

/* Start with trace_begin. */
struct trace {
	const struct report *report;
	FILE *out;
	yajl_gen json;
	uint64_t origin_ns, size;
	size_t name_limit; /* in characters */
	bool out_of_memory, has_events, cut_names;

	struct interner owners;	    /* of processes and tracks */
	ARRAY(uint32_t) ids;	    /* by owner, from 0 */
	struct hash_map pids, tids; /* those that are taken */
	uint32_t spare_id;
};

/* False if memory runs out. Times before `origin_ns` cannot be written. */
bool trace_begin(struct trace *trace, const struct report *report, uint64_t origin_ns, FILE *out);
void trace_end(struct trace *trace);

/* The tracks of a thread's samples, and of its waits. */
struct trace_track trace_thread(struct trace *trace, uint32_t thread);
struct trace_track trace_waits(struct trace *trace, uint32_t thread);

/* Slices on a track must nest, so those that overlap go to further lanes, which count from 0. */
struct trace_track trace_launches(struct trace *trace, uint32_t thread, uint32_t lane);
struct trace_track trace_stream(struct trace *trace, const struct profile_operation *work,
				uint32_t lane);

/* The same number for all the rows of one thread, through renames and exec; and of one process. */
uint32_t trace_thread_key(struct trace *trace, uint32_t thread);
uint32_t trace_process_key(struct trace *trace, uint32_t thread);

/* Opens a slice. Add any "args" to `trace->json`, and then call trace_close_event. */
void trace_open_slice(struct trace *trace, struct trace_track track, const char *category,
		      const char *name, uint64_t start_ns, uint64_t duration_ns);
void trace_close_event(struct trace *trace);

/* Adds a text, cut to the limit for names. */
void trace_add_name(struct trace *trace, const char *key, const char *name);

/* One end of an arrow, which binds to the slice around `time_ns`. */
void trace_put_arrow(struct trace *trace, struct trace_track track, uint64_t id, bool head,
		     uint64_t time_ns);

/* Puts a sentence on the track of notes; trace_warn also tells the user at once. */
void trace_note(void *trace, const char *text);
void trace_warn(struct trace *trace, const char *format, ...) PRINTF_LIKE(2, 3);

/* The parts of a trace, in trace_samples.c, trace_waits.c and trace_gpu.c. */
int trace_put_samples(struct trace *trace, uint32_t metric, struct error *error);
void trace_put_waits(struct trace *trace);
void trace_put_gpu(struct trace *trace);
