/*
 * What the readers of other tools' formats share: they add to a profile through this. It keeps its
 * first failure, after which IDs are 0 and texts are empty.
 */
#pragma once

#include "formats/input_stream.h"
#include "profile/metric.h"

/* The most samples and events, and the most distinct nodes of stacks, in one input. */
#define IMPORT_EVENT_LIMIT 100000000
#define IMPORT_NODE_LIMIT 20000000

/* Bounds times and sums of them, so that no arithmetic on them overflows. */
#define IMPORT_TIME_LIMIT_NS (INT64_C(1) << 62)

#define MARK_NO_STACK "[no stack]"

/* What an import may lose. */
enum import_loss {
	IMPORT_BAD_LINE,
	IMPORT_BAD_EVENT,
	IMPORT_UNKNOWN_EVENT,
	IMPORT_BAD_WEIGHT,
	IMPORT_TOO_DEEP,
	IMPORT_SOURCE_LOST,
	IMPORT_NO_LAUNCH,
	IMPORT_LOSSES
};

struct imported_task {
	uint32_t pid, tid; /* 0 if it is not known */
	const char *process_name, *name;
	const char *rank, *host; /* or NULL */
};

struct importer {
	struct profile *profile;
	struct input_stream *in;
	struct profile_source source;
	uint64_t losses[IMPORT_LOSSES];
	uint64_t events; /* that were understood */

	unsigned complaints;
	struct interner frames, modules, processes, threads;
	uint32_t frame_base, module_base, process_base, thread_base, stack_base;
	struct stack_tree stacks;
};

/* Reads all of `importer->in`, and leaves any failure there. */
typedef void format_reader(struct importer *importer);

format_reader read_folded, read_perf_script, read_pprof, read_kineto;

/* Each says whether a line, or the head of a file, is of its format. */
bool is_folded_line(struct slice line);
bool is_perf_script_line(struct slice line);
bool is_pprof(struct slice head);

/* Runs one reader, and adds its source, losses and notes to the profile. */
int importer_run(struct profile *profile, struct input_stream *in, format_reader *reader);

static inline bool importer_failed(const struct importer *importer)
{
	return importer->in->failure;
}

/* Fails with a message that follows the input's name, such as "has too many events." */
void importer_refuse(struct importer *importer, int code, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Returns `done`, and fails for want of memory if that is false. */
bool importer_check(struct importer *importer, bool done);

/* Counts an event against the limit. False after a failure. */
bool importer_count_event(struct importer *importer);

/* Adds a sentence that follows the input's name. */
void importer_note(struct importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Counts what is skipped at a line. The first few get a note. */
void importer_skip(struct importer *importer, enum import_loss loss, uint64_t line,
		   const char *why);

/* A clean text that lives as long as the profile. The functions below take only such texts. */
const char *importer_text(struct importer *importer, struct slice text);

/* Each of these returns the same ID for the same contents. */
uint32_t importer_module(struct importer *importer, const char *path, const char *build_id);
uint32_t importer_frame(struct importer *importer, struct profile_frame frame);
uint32_t importer_thread(struct importer *importer, const struct imported_task *task);
uint32_t importer_metric(struct importer *importer, const char *name, const char *unit);

/* The caller keeps a stack within PROFILE_DEPTH_LIMIT. */
uint32_t importer_child(struct importer *importer, uint32_t parent, uint32_t frame);

/* `frames` is leaf first. Past the limit of depth, the outermost give way to [truncated]. */
uint32_t importer_stack(struct importer *importer, const uint32_t *frames, size_t count);

/* `decimals` is as for metric_add_sample. */
void importer_sample(struct importer *importer, struct weighted_sample sample, unsigned decimals);

/* Widens the source's span of time. */
void importer_cover(struct importer *importer, uint64_t start_ns, uint64_t end_ns);
