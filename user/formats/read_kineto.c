/* Reads the traces of PyTorch's profiler, Kineto: what each event means. */
#include "formats/kineto.h"

#include "formats/spelling.h"

#include <strings.h>

/* More than a year. It also bounds how far before 0 a time may be. */
#define DURATION_LIMIT_NS (INT64_C(1) << 55)

enum role {
	ROLE_IGNORED,
	ROLE_SPAN,
	ROLE_WORK,
};

#define CATEGORY(name) name, sizeof(name) - 1

/* Older releases use the short names, and capitals. */
static const struct category {
	const char *name;
	size_t size;
	enum role role;
	int kind; /* an enum span_kind or an enum operation_kind */
} categories[] = {
	{ CATEGORY("cpu_op"), ROLE_SPAN, SPAN_OPERATOR },
	{ CATEGORY("python_function"), ROLE_SPAN, SPAN_PYTHON },
	{ CATEGORY("cuda_runtime"), ROLE_SPAN, SPAN_CALL },
	{ CATEGORY("kernel"), ROLE_WORK, OPERATION_KERNEL },
	{ CATEGORY("gpu_memcpy"), ROLE_WORK, OPERATION_COPY },
	{ CATEGORY("gpu_memset"), ROLE_WORK, OPERATION_MEMSET },
	{ CATEGORY("user_annotation"), ROLE_SPAN, SPAN_ANNOTATION },
	{ CATEGORY("cuda_driver"), ROLE_SPAN, SPAN_CALL },
	{ CATEGORY("hip_runtime"), ROLE_SPAN, SPAN_CALL },
	{ CATEGORY("xpu_runtime"), ROLE_SPAN, SPAN_CALL },
	{ CATEGORY("runtime"), ROLE_SPAN, SPAN_CALL },
	{ CATEGORY("operator"), ROLE_SPAN, SPAN_OPERATOR },
	{ CATEGORY(""), ROLE_SPAN, SPAN_OPERATOR },
	{ CATEGORY("memcpy"), ROLE_WORK, OPERATION_COPY },
	{ CATEGORY("memset"), ROLE_WORK, OPERATION_MEMSET },
	/* These repeat other events, or are the profiler's own. */
	{ CATEGORY("gpu_user_annotation"), ROLE_IGNORED, 0 },
	{ CATEGORY("cuda_sync"), ROLE_IGNORED, 0 },
	{ CATEGORY("overhead"), ROLE_IGNORED, 0 },
	{ CATEGORY("trace"), ROLE_IGNORED, 0 },
};

static struct slice text_of(const struct kineto_word *word)
{
	return (struct slice){ word->text, word->text + word->size };
}

static const struct category *find_category(const struct kineto_word *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(categories); i++)
		if (categories[i].size == word->size &&
		    strncasecmp(categories[i].name, word->text, word->size) == 0)
			return &categories[i];
	return NULL;
}

/* Also reads 7.0, and the number in "stream 7". An ID that is no number gets a hash. */
static uint64_t number_of(const struct kineto_word *word)
{
	struct slice text = text_of(word);
	struct decimal number;
	uint64_t value;

	if (!word->size)
		return 0;
	if (whole_parse(text, UINT64_MAX, &value))
		return value;
	text.at = memrchr(text.at, ' ', word->size) ?: text.at;
	if (decimal_parse(slice_trim(text), &number) && decimal_scale(number, 0, &value))
		return number.negative ? -value : value;
	return (uint32_t)hash_bytes(word->text, word->size, 0);
}

static bool read_microseconds(const struct kineto_word *word, int64_t *ns)
{
	struct decimal number;
	uint64_t size;

	if (!decimal_parse(text_of(word), &number) || !decimal_scale(number, 3, &size))
		return false;
	*ns = number.negative ? -(int64_t)size : (int64_t)size;
	return true;
}

/* "train.py(12): step", or the name of a built-in or a module. */
static struct profile_frame python_frame(struct importer *importer, struct slice name)
{
	struct profile_frame frame = { .kind = FRAME_PYTHON };
	const char *close = slice_find(name, "): ");
	const char *open = close ? memrchr(name.at, '(', close - name.at) : NULL;
	uint64_t line;

	if (open && whole_parse((struct slice){ open + 1, close }, UINT32_MAX, &line)) {
		frame.file = importer_text(importer, (struct slice){ name.at, open });
		frame.line = line;
		name.at = close + strlen("): ");
	}
	frame.name = importer_text(importer, name);
	return frame;
}

static uint32_t find_frame(struct kineto_trace *trace, enum frame_kind kind, struct slice name)
{
	struct importer *importer = trace->importer;
	struct profile_frame frame = { .kind = kind };
	bool added;
	uint32_t id = interner_add(&trace->names, name.at, slice_size(name), &added);

	if (!importer_check(importer, id && (!added || array_push(&trace->frames_by_name, 0))))
		return 0;
	if (trace->frames_by_name.items[id - 1] &&
	    importer->profile->frames.items[trace->frames_by_name.items[id - 1]].kind == kind)
		return trace->frames_by_name.items[id - 1];
	if (kind == FRAME_PYTHON)
		frame = python_frame(importer, name);
	else
		frame.name = kind == FRAME_DEVICE ? spelling_of_function(importer, name)
						  : importer_text(importer, name);
	return trace->frames_by_name.items[id - 1] = importer_frame(importer, frame);
}

/* Leaves out what would give each step and each object a frame of its own. */
static uint32_t span_frame(struct kineto_trace *trace, enum span_kind kind, struct slice name)
{
	const char *address =
		kind == SPAN_PYTHON && slice_starts(name, "<") ? slice_find(name, " at 0x") : NULL;
	char shorter[256];

	if (address && address - name.at < (ptrdiff_t)sizeof(shorter)) {
		char *end = mempcpy(shorter, name.at, address - name.at);

		*end = '>';
		name = (struct slice){ shorter, end + 1 };
	} else if (slice_starts(name, "ProfilerStep#")) {
		name.end = name.at + strlen("ProfilerStep");
	}
	return find_frame(trace,
			  kind == SPAN_PYTHON	    ? FRAME_PYTHON
			  : kind == SPAN_ANNOTATION ? FRAME_RANGE
						    : FRAME_NATIVE,
			  name);
}

static void add_span(struct kineto_trace *trace, const struct kineto_event *event,
		     struct kineto_span span)
{
	struct kineto_thread thread = { .pid = number_of(&event->pid),
					.tid = number_of(&event->tid) };
	uint64_t key = kineto_thread_key(thread.pid, thread.tid);
	size_t place = hash_map_get(&trace->thread_places, key);

	if (!place) {
		place = trace->threads.count + 1;
		if (!importer_check(trace->importer,
				    array_push(&trace->threads, thread) &&
					    hash_map_put(&trace->thread_places, key, place)))
			return;
	}
	span.frame = span_frame(trace, span.kind, event->name);
	span.correlation = span.kind == SPAN_CALL ? number_of(&event->correlation) : 0;
	span.order = trace->importer->events;
	importer_check(trace->importer, array_push(&trace->threads.items[place - 1].spans, span));
}

static void add_work(struct kineto_trace *trace, const struct kineto_event *event,
		     struct profile_operation work)
{
	struct profile *profile = trace->importer->profile;

	work.frame = find_frame(trace, FRAME_DEVICE, slice_trim(event->name));
	work.launch = number_of(&event->correlation);
	work.device = number_of(event->device.size ? &event->device : &event->pid);
	work.stream = number_of(event->stream.size ? &event->stream : &event->tid);
	work.graph = number_of(&event->graph);
	work.bytes = work.kind == OPERATION_KERNEL ? 0 : MIN(number_of(&event->bytes), INT64_MAX);
	profile->read_gpu_ns += work.duration_ns;
	if (profile->read_gpu_ns > IMPORT_TIME_LIMIT_NS)
		importer_refuse(trace->importer, -EOVERFLOW,
				"has durations whose sum passes the limit of 2^62 ns.");
	importer_check(trace->importer,
		       array_push(&profile->operations,
				  (struct attributed_operation){ .operation = work }));
}

static void add_name(struct kineto_trace *trace, const struct kineto_event *event)
{
	struct slice name = slice_trim(event->named);
	uint32_t pid = number_of(&event->pid), tid = number_of(&event->tid);
	bool of_thread = slice_is(event->name, "thread_name");

	if (!slice_size(name) || (!of_thread && !slice_is(event->name, "process_name")))
		return;
	/* "thread 25286 (python3)" */
	if (of_thread && slice_starts(name, "thread ") && slice_ends(name, ")") &&
	    slice_find(name, "("))
		name = (struct slice){ slice_find(name, "(") + 1, name.end - 1 };
	importer_check(trace->importer,
		       hash_map_put(of_thread ? &trace->thread_names : &trace->process_names,
				    of_thread ? kineto_thread_key(pid, tid) : pid,
				    (uintptr_t)importer_text(trace->importer, name)));
}

const char *kineto_add_event(struct kineto_trace *trace, const struct kineto_event *event)
{
	struct slice phase = text_of(&event->phase);
	const struct category *category;
	int64_t start_ns, duration_ns;

	if (!slice_size(phase))
		return "the event has no \"ph\"";
	if (slice_is(phase, "M"))
		add_name(trace, event);
	/* Flows, marks and counters take no time. PyTorch writes no other kind of span. */
	trace->importer->losses[IMPORT_UNKNOWN_EVENT] +=
		slice_is(phase, "B") || slice_is(phase, "b");
	if (!slice_is(phase, "X"))
		return NULL;
	category = find_category(&event->category);
	trace->importer->losses[IMPORT_UNKNOWN_EVENT] += !category;
	if (!category || category->role == ROLE_IGNORED)
		return NULL;
	if (!read_microseconds(&event->duration, &duration_ns) || duration_ns < 0 ||
	    duration_ns > DURATION_LIMIT_NS)
		return "the event has no usable \"dur\"";
	/* CUPTI gives both times as 0 for work whose record was not complete. */
	if (!read_microseconds(&event->start, &start_ns) || start_ns < -DURATION_LIMIT_NS ||
	    (category->role == ROLE_WORK && !start_ns && !duration_ns))
		return "the event has no usable \"ts\"";
	if (!importer_count_event(trace->importer))
		return NULL;
	trace->first_ns = MIN(trace->first_ns, start_ns);
	trace->last_ns = MAX(trace->last_ns, start_ns + duration_ns);
	if (category->role == ROLE_SPAN)
		add_span(trace, event,
			 (struct kineto_span){ start_ns, start_ns + duration_ns,
					       .kind = category->kind });
	else
		add_work(trace, event,
			 (struct profile_operation){ start_ns, duration_ns,
						     .kind = category->kind });
	return NULL;
}

void read_kineto(struct importer *importer)
{
	struct kineto_trace trace = { .importer = importer,
				      .first_ns = INT64_MAX,
				      .last_ns = INT64_MIN,
				      .first_operation = importer->profile->operations.count };

	kineto_parse(&trace);
	if (importer->events && !importer_failed(importer)) {
		/* A base that cannot be right is left out. A time of 0 would mean none. */
		if (trace.last_ns > IMPORT_TIME_LIMIT_NS - trace.base_ns)
			trace.base_ns = 0;
		trace.base_ns = MAX(trace.base_ns, 1 - trace.first_ns);
		importer_cover(importer, trace.base_ns + trace.first_ns,
			       trace.base_ns + trace.last_ns);
		kineto_build(&trace);
	}
	for (size_t i = 0; i < trace.threads.count; i++)
		free(trace.threads.items[i].spans.items);
	free(trace.threads.items);
	hash_map_clear(&trace.process_names);
	hash_map_clear(&trace.thread_names);
	hash_map_clear(&trace.device_names);
	hash_map_clear(&trace.thread_places);
	interner_clear(&trace.names);
	free(trace.frames_by_name.items);
}
