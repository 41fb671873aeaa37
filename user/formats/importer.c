#include "formats/importer.h"

#include <stdarg.h>

enum {
	COMPLAINT_LIMIT = 10
};

static const struct profile_loss losses[IMPORT_LOSSES] = {
	[IMPORT_BAD_LINE] = { "import_bad_line", "import",
			      "times a line could not be read, and was skipped", 0 },
	[IMPORT_BAD_EVENT] = { "import_bad_event", "import",
			       "times an event could not be read, and was skipped", 0 },
	[IMPORT_UNKNOWN_EVENT] = { "import_unknown_event", "import",
				   "events were of a kind that is not imported", 0 },
	[IMPORT_BAD_WEIGHT] = { "import_bad_weight", "import",
				"weights were negative or too small to hold, and were left out",
				0 },
	[IMPORT_TOO_DEEP] = { "import_too_deep", "import", "stacks were cut at 20,000 frames", 0 },
	[IMPORT_SOURCE_LOST] = { "import_source_lost", "import",
				 "samples were lost by the tool that recorded them", 0 },
	[IMPORT_NO_LAUNCH] = { "import_no_launch", "import",
			       "device operations have no launch in the trace, and are "
			       "under " MARK_NO_LAUNCH_STACK,
			       0 },
};

void importer_refuse(struct importer *importer, int code, const char *format, ...)
{
	struct input_stream *in = importer->in;
	char text[512];
	va_list arguments;

	if (in->failure)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	in->failure = error_set(in->error, code, "%s %s", in->name, text);
}

bool importer_check(struct importer *importer, bool done)
{
	if (!done && !importer_failed(importer))
		importer->in->failure = error_no_memory(importer->in->error);
	return done;
}

bool importer_count_event(struct importer *importer)
{
	if (++importer->events > IMPORT_EVENT_LIMIT)
		importer_refuse(importer, -E2BIG,
				"has more than 100 million samples or events, which is the limit.");
	return !importer_failed(importer);
}

const char *importer_text(struct importer *importer, struct slice text)
{
	const char *clean = profile_text(importer->profile, text.at, slice_size(text));

	return importer_check(importer, clean) ? clean : "";
}

void importer_note(struct importer *importer, const char *format, ...)
{
	char text[1024];
	int size = snprintf(text, sizeof(text), "%.255s", path_name(importer->in->name));
	va_list arguments;

	text[size] = ' ';
	size += *format != ':';
	va_start(arguments, format);
	vsnprintf(text + size, sizeof(text) - size, format, arguments);
	va_end(arguments);
	importer_check(importer, profile_add_note(importer->profile,
						  importer_text(importer, slice_of(text))));
}

void importer_skip(struct importer *importer, enum import_loss loss, uint64_t line, const char *why)
{
	importer->losses[loss]++;
	/* The line is not quoted, since a note outlasts --redact. */
	if (importer->complaints < COMPLAINT_LIMIT) {
		importer->complaints++;
		importer_note(importer, ":%lu: skipped: %s.", line, why);
	}
}

/* Returns the number of `key` among those of this input, or 0. */
static uint32_t intern(struct importer *importer, struct interner *interner, const uint64_t *key,
		       size_t size, bool *added)
{
	uint32_t id = 0;

	*added = false;
	if (interner->entries.count >= IMPORT_NODE_LIMIT)
		importer_refuse(importer, -E2BIG, "has more than 20 million distinct names.");
	if (!importer_failed(importer))
		id = interner_add(interner, key, size, added);
	importer_check(importer, id);
	return id;
}

uint32_t importer_module(struct importer *importer, const char *path, const char *build_id)
{
	const uint64_t key[] = { (uintptr_t)path, (uintptr_t)build_id };
	bool added;
	uint32_t id = intern(importer, &importer->modules, key, sizeof(key), &added);

	if (added)
		importer_check(importer, array_push(&importer->profile->modules,
						    (struct profile_module){ path, build_id }));
	return importer_failed(importer) ? 0 : importer->module_base + id;
}

uint32_t importer_frame(struct importer *importer, struct profile_frame frame)
{
	const uint64_t key[] = { (uintptr_t)frame.name, (uintptr_t)frame.file, frame.kind,
				 (uint64_t)frame.module << 32 | frame.line };
	bool added;
	uint32_t id = intern(importer, &importer->frames, key, sizeof(key), &added);

	if (added)
		importer_check(importer, array_push(&importer->profile->frames, frame));
	return importer_failed(importer) ? 0 : importer->frame_base + id;
}

static uint32_t find_process(struct importer *importer, const struct imported_task *task)
{
	const uint64_t key[] = { task->pid, (uintptr_t)task->rank, (uintptr_t)task->host };
	const struct sourced_process row = {
		.process = { .pid = task->pid,
			     .inner_pid = task->pid,
			     .rank = task->rank,
			     .host = task->host ?: importer->source.host },
		.source = importer->profile->sources.count,
	};
	bool added;
	uint32_t id = intern(importer, &importer->processes, key, sizeof(key), &added);

	if (added)
		importer_check(importer, array_push(&importer->profile->processes, row));
	return importer->process_base + id;
}

uint32_t importer_thread(struct importer *importer, const struct imported_task *task)
{
	const struct profile_thread thread = { .process = find_process(importer, task),
					       .tid = task->tid,
					       .process_name = task->process_name,
					       .name = task->name };
	const uint64_t key[] = { (uint64_t)thread.process << 32 | thread.tid,
				 (uintptr_t)thread.process_name, (uintptr_t)thread.name };
	bool added;
	uint32_t id = intern(importer, &importer->threads, key, sizeof(key), &added);

	if (added)
		importer_check(importer, array_push(&importer->profile->threads, thread));
	return importer_failed(importer) ? 0 : importer->thread_base + id;
}

uint32_t importer_metric(struct importer *importer, const char *name, const char *unit)
{
	uint32_t metric = 0;
	int result =
		importer_failed(importer) ? 0 : metric_add(importer->profile, name, unit, &metric);

	if (result == -E2BIG)
		importer_refuse(importer, result, "has more than %d metrics, which is the limit.",
				METRIC_LIMIT);
	importer_check(importer, !result);
	return metric;
}

uint32_t importer_child(struct importer *importer, uint32_t parent, uint32_t frame)
{
	struct profile *profile = importer->profile;
	uint32_t base = importer->stack_base, id;

	if (importer_failed(importer))
		return 0;
	id = base + stack_tree_child(&importer->stacks, parent ? parent - base : 0, frame);
	if (id == profile->stacks.count) {
		if (id - base > IMPORT_NODE_LIMIT || id > UINT32_MAX / 2)
			importer_refuse(
				importer, -E2BIG,
				"has too many distinct stacks: the limit is 20 million frames in "
				"their tree.");
		importer_check(importer,
			       array_push(&profile->stacks, (struct stack_node){ parent, frame }));
	}
	importer_check(importer, id != base);
	return importer_failed(importer) ? 0 : id;
}

uint32_t importer_stack(struct importer *importer, const uint32_t *frames, size_t count)
{
	struct profile_frame mark = { .kind = FRAME_MARK, .name = MARK_NO_STACK };
	uint32_t stack = 0;

	if (!count)
		return importer_child(importer, 0, importer_frame(importer, mark));
	if (count > PROFILE_DEPTH_LIMIT) {
		importer->losses[IMPORT_TOO_DEEP]++;
		stack = importer_child(importer, 0, PROFILE_TRUNCATED);
		count = PROFILE_DEPTH_LIMIT - 1;
	}
	while (count)
		stack = importer_child(importer, stack, frames[--count]);
	return stack;
}

void importer_sample(struct importer *importer, struct weighted_sample sample, unsigned decimals)
{
	int result;

	if (importer_failed(importer) || !sample.weight)
		return;
	result = metric_add_sample(importer->profile, sample, decimals);
	if (result == -EOVERFLOW)
		importer_refuse(importer, result,
				"has weights whose sum passes the limit of 2^62.");
	importer_check(importer, !result);
}

void importer_cover(struct importer *importer, uint64_t start_ns, uint64_t end_ns)
{
	struct profile_source *source = &importer->source;

	source->start_ns = source->end_ns ? MIN(source->start_ns, start_ns) : start_ns;
	source->end_ns = MAX(source->end_ns, end_ns);
}

static void add_remarks(struct importer *importer)
{
	struct profile *profile = importer->profile;
	const char *damage = importer->in->damage;

	if (damage && !importer->events)
		importer_refuse(importer, -EIO, "is damaged: %s.", damage);
	if (!importer->events)
		importer_refuse(importer, -EINVAL, "holds no samples or events that can be read.");
	if (damage)
		importer_note(importer, "is damaged: %s. Only what could be read is shown.",
			      damage);
	importer->source.damaged = damage;
	importer->source.complete = !damage;
	for (enum import_loss cause = 0; cause < IMPORT_LOSSES; cause++) {
		struct profile_loss loss = losses[cause];

		loss.name = importer_text(importer, slice_of(loss.name));
		loss.count = MIN(importer->losses[cause], INT64_MAX);
		importer_check(importer, !loss.count || profile_add_loss(profile, &loss));
	}
	importer_check(importer, array_push(&profile->sources, importer->source));
}

int importer_run(struct profile *profile, struct input_stream *in, format_reader *reader)
{
	struct importer importer = {
		.profile = profile,
		.in = in,
		.source = { .command = "", .host = "", .kernel = "", .user = "" },
		.frame_base = profile->frames.count - 1,
		.module_base = profile->modules.count - 1,
		.process_base = profile->processes.count - 1,
		.stack_base = profile->stacks.count - 1,
		.thread_base = profile->threads.count - 1,
	};

	importer.source.target = importer_text(&importer, slice_of(path_name(in->name)));
	reader(&importer);
	add_remarks(&importer);
	interner_clear(&importer.frames);
	interner_clear(&importer.modules);
	interner_clear(&importer.threads);
	stack_tree_clear(&importer.stacks);
	interner_clear(&importer.processes);
	return in->failure;
}
