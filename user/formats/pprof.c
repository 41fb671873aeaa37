/* Writes every metric of a profile in pprof's format: a sample for each thread and stack. */
#include "formats/formats.h"

#include "base/clock.h"
#include "formats/compress.h"
#include "formats/pprof_tables.h"
#include "formats/words.h"

/* pprof spells each stack out, so deep recursion could make a small profile write without end. */
#define STEP_LIMIT UINT64_C(1000000000)

enum {
	LABEL_LIMIT = 17
};

struct sample_type {
	int64_t name, unit; /* texts */
};

/* The events that are summed into one sample. */
struct sample_key {
	uint32_t thread, stack, ranges, frame, device, stream;
};

struct pprof_writer {
	struct pprof_tables tables;
	const struct report *report;
	ARRAY(struct sample_type) types;
	int64_t default_type; /* a text */
	struct interner keys;
	ARRAY(struct metric_event) events; /* one of each key's */
	struct hash_map values;		   /* by key and type */
	uint32_t frames[METRIC_FRAME_LIMIT];
	uint64_t locations[METRIC_FRAME_LIMIT];
};

struct labels {
	Pprof__Label items[LABEL_LIMIT], *pointers[LABEL_LIMIT];
	size_t count;
};

static void check(struct pprof_writer *writer, bool done)
{
	writer->tables.out_of_memory |= !done;
}

static uint64_t period_ns(const struct profile *profile)
{
	return NS_PER_SECOND / profile_rate_hz(profile);
}

/* An import's type of the same name and unit shares the column. */
static uint32_t add_type(struct pprof_writer *writer, const char *name, const char *unit)
{
	struct sample_type type = { pprof_text(&writer->tables, name),
				    pprof_text(&writer->tables, unit) };

	for (size_t i = 0; i < writer->types.count; i++)
		if (writer->types.items[i].name == type.name &&
		    writer->types.items[i].unit == type.unit)
			return i;
	check(writer, array_push(&writer->types, type));
	return writer->types.count - 1;
}

static uint32_t add_key(struct pprof_writer *writer, const struct metric_event *event)
{
	struct sample_key key = { .thread = event->thread,
				  .stack = event->stack,
				  .device = event->device };
	bool added = false;
	uint32_t id;

	if (event->operation) {
		const struct profile_operation *work = &event->operation->operation;

		key.ranges = writer->report->profile->launches.items[work->launch].ranges;
		key.frame = work->frame + 1;
		key.device = work->device;
		key.stream = work->stream;
	}
	id = interner_add(&writer->keys, &key, sizeof(key), &added);
	check(writer, id && (!added || array_push(&writer->events, *event)));
	return id;
}

static void add_value(struct pprof_writer *writer, uint64_t key, uint32_t type, uint64_t value)
{
	key = key << 32 | type;
	value = MIN(value + hash_map_get(&writer->values, key), INT64_MAX);
	if (value)
		check(writer, hash_map_put(&writer->values, key, value));
}

static void add_metric(struct pprof_writer *writer, uint32_t id)
{
	const struct profile *profile = writer->report->profile;
	const struct profile_metric *metric = &profile->metrics.items[id];
	uint64_t scale = id == METRIC_CPU ? period_ns(profile) : 1;
	const char *unit = id == METRIC_CPU ? "nanoseconds" : metric->unit;
	bool counted = id == METRIC_CPU || id == METRIC_GPU;
	uint32_t count_type = 0, type;
	char fine_unit[256];

	if (counted)
		count_type = add_type(writer, id == METRIC_CPU ? "samples" : "operations", "count");
	if (metric->decimals) {
		snprintf(fine_unit, sizeof(fine_unit), "1e-%u %.*s", metric->decimals,
			 words_prefix_size(unit, 50), unit);
		unit = fine_unit;
	}
	type = add_type(writer, metric->name, unit);
	if (id == writer->report->shape.metric)
		writer->default_type = pprof_text(&writer->tables, metric->name);
	for (struct metric_walk walk = metric_walk(profile, id); metric_next(&walk);) {
		uint32_t key = add_key(writer, &walk.event);

		add_value(writer, key, type, walk.event.weight * scale);
		if (counted)
			add_value(writer, key, count_type,
				  id == METRIC_CPU ? walk.event.weight : 1);
	}
}

static void put_comment(void *context, const char *text)
{
	struct pprof_tables *tables = context;
	Pprof__Profile part = PPROF__PROFILE__INIT;

	part.n_comment_texts = 1;
	part.comment_texts = (int64_t[]){ pprof_text(tables, text) };
	if (*text)
		pprof_put(tables, &part);
}

static void put_comments(struct pprof_writer *writer)
{
	const struct report *report = writer->report;
	const struct profile *profile = report->profile;

	put_comment(&writer->tables, report->title ?: "");
	if (profile->sources.count == 1)
		put_comment(&writer->tables,
			    profile_shared_text(profile, profile->sources.items[0].command));
	for (size_t i = 0; i < profile->labels.count; i++) {
		const struct profile_label *label = &profile->labels.items[i];
		char *text;

		if (asprintf(&text, "%s=%s", label->key, label->value) < 0) {
			check(writer, false);
			continue;
		}
		put_comment(&writer->tables, text);
		free(text);
	}
	words_each_caveat(report, put_comment, &writer->tables);
	if (report->shape.metric != METRIC_GPU)
		put_comment(&writer->tables, words_on_estimates(report->totals).text);
}

static void put_header(struct pprof_writer *writer)
{
	const struct report *report = writer->report;
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;

	part.n_sample_types = 1;
	part.sample_types = (Pprof__ValueType *[]){ &type };
	for (size_t i = 0; i < writer->types.count; i++) {
		type.type_text = writer->types.items[i].name;
		type.unit_text = writer->types.items[i].unit;
		pprof_put(&writer->tables, &part);
	}
	pprof__profile__init(&part);
	part.start_ns = report->totals->start_ns;
	part.duration_ns = report->totals->duration_ns;
	part.default_sample_type_text = writer->default_type;
	/* pprof merges and compares only files whose period types agree. */
	type.type_text = pprof_text(&writer->tables, "cpu");
	type.unit_text = pprof_text(&writer->tables, "nanoseconds");
	part.period_type = &type;
	part.period = report->profile->samples.count ? period_ns(report->profile) : 0;
	pprof_put(&writer->tables, &part);
}

/* The main program is the file whose code is outermost in the most stacks. */
static void put_main_mapping(struct pprof_writer *writer)
{
	const struct profile *profile = writer->report->profile;
	AUTO_FREE uint32_t *outermost = calloc(profile->stacks.count, sizeof(*outermost));
	AUTO_FREE size_t *counts = calloc(profile->modules.count, sizeof(*counts));
	uint32_t best = 0;

	if (!outermost || !counts) {
		check(writer, false);
		return;
	}
	for (size_t id = 1; id < profile->stacks.count; id++) {
		struct stack_node node = profile->stacks.items[id];
		bool native = profile->frames.items[node.frame].kind == FRAME_NATIVE;

		outermost[id] = outermost[node.parent] ?: native ? node.frame : 0;
	}
	for (size_t i = 0; i < writer->events.count; i++) {
		uint32_t frame = outermost[writer->events.items[i].stack];
		uint32_t module = profile->frames.items[frame].module;

		if (module && ++counts[module] > counts[profile->frames.items[best].module])
			best = frame;
	}
	if (best)
		pprof_mapping(&writer->tables, best);
}

static void add_label(struct pprof_writer *writer, struct labels *labels, const char *key,
		      const char *text)
{
	Pprof__Label *label = &labels->items[labels->count];

	if (!text || !*text)
		return;
	pprof__label__init(label);
	label->key_text = pprof_text(&writer->tables, key);
	label->value_text = pprof_text(&writer->tables, text);
	labels->pointers[labels->count++] = label;
}

/* An ID is a name, not a quantity: pprof would scale it, and servers drop numeric labels. */
static void add_id_label(struct pprof_writer *writer, struct labels *labels, const char *key,
			 uint32_t id)
{
	char text[16];

	sprintf(text, "%u", id);
	add_label(writer, labels, key, text);
}

static void add_container_labels(struct pprof_writer *writer, struct labels *labels,
				 const struct container *container)
{
	add_label(writer, labels, "container", container->name);
	add_label(writer, labels, "container_id", container->id);
	add_label(writer, labels, "image", container->image);
	add_label(writer, labels, "pod", *container->pod ? container->pod : container->pod_uid);
	add_label(writer, labels, "namespace", container->namespace);
	add_label(writer, labels, "slurm_job", container->job);
	add_label(writer, labels, "unit", container->unit);
}

static void add_labels(struct pprof_writer *writer, struct labels *labels,
		       const struct metric_event *event)
{
	const struct profile *profile = writer->report->profile;
	const struct profile_thread *thread = &profile->threads.items[event->thread];
	const struct profile_process *process =
		&profile_process_of(profile, event->thread)->process;

	if (event->thread) {
		add_label(writer, labels, "host", process->host);
		add_label(writer, labels, "rank", process->rank);
		add_label(writer, labels, "process", thread->process_name);
		add_label(writer, labels, "thread", thread->name);
	}
	if (process->pid)
		add_id_label(writer, labels, "pid", process->pid);
	if (process->inner_pid && process->inner_pid != process->pid)
		add_id_label(writer, labels, "inner_pid", process->inner_pid);
	add_container_labels(writer, labels, profile_container_of(profile, event->thread));
	if (thread->tid)
		add_id_label(writer, labels, "tid", thread->tid);
	if (event->operation) {
		const struct profile_operation *work = &event->operation->operation;

		add_label(writer, labels, "device", profile->devices.items[work->device].name);
		add_label(writer, labels, "device_uuid", profile->devices.items[work->device].uuid);
		add_id_label(writer, labels, "stream", work->stream);
	} else if (event->device) {
		add_label(writer, labels, "device", profile->devices.items[event->device].name);
		add_label(writer, labels, "device_uuid",
			  profile->devices.items[event->device].uuid);
	}
}

/* Returns the number of locations, which are leaf first. */
static size_t find_locations(struct pprof_writer *writer, const struct metric_event *event)
{
	const struct profile *profile = writer->report->profile;
	size_t end = metric_event_frames(profile, event, writer->frames), count = 0;

	for (size_t start = end; start--;) {
		if (start && profile->frames.items[writer->frames[start]].kind == FRAME_INLINED)
			continue;
		writer->locations[count++] =
			pprof_location(&writer->tables, writer->frames + start, end - start);
		end = start;
	}
	return count;
}

static int put_samples(struct pprof_writer *writer, struct error *error)
{
	AUTO_FREE int64_t *values = calloc(writer->types.count + 1, sizeof(*values));
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;
	uint64_t steps = 0;

	check(writer, values);
	part.n_samples = 1;
	part.samples = (Pprof__Sample *[]){ &sample };
	for (uint64_t i = 0; i < writer->events.count && !writer->tables.out_of_memory; i++) {
		struct labels labels = { .count = 0 };

		for (size_t type = 0; type < writer->types.count; type++)
			values[type] = hash_map_get(&writer->values, (i + 1) << 32 | type);
		add_labels(writer, &labels, &writer->events.items[i]);
		sample.n_values = writer->types.count;
		sample.values = values;
		sample.n_labels = labels.count;
		sample.labels = labels.pointers;
		sample.n_location_ids = find_locations(writer, &writer->events.items[i]);
		sample.location_ids = writer->locations;
		pprof_put(&writer->tables, &part);
		steps += sample.n_location_ids + sample.n_values;
		if (steps > STEP_LIMIT)
			return error_set(error, -E2BIG,
					 "the pprof file would hold more than a billion frames.\n"
					 "Narrow them with --focus, --comm, or --from and --to.");
	}
	return writer->tables.out_of_memory ? error_no_memory(error) : 0;
}

static int put_profile(struct pprof_writer *writer, struct error *error)
{
	const struct report *report = writer->report;

	for (uint32_t id = 0; id < report->profile->metrics.count; id++)
		if (id == report->shape.metric || (metric_is_present(report->profile, id) &&
						   !metric_is_idle(report->profile, id)))
			add_metric(writer, id);
	put_header(writer);
	put_comments(writer);
	put_main_mapping(writer);
	return put_samples(writer, error);
}

int format_pprof(const struct report *report, FILE *out, struct error *error)
{
	AUTO_FREE struct pprof_writer *writer = calloc(1, sizeof(*writer));
	AUTO_FCLOSE FILE *compressed = compress_open(out);
	int result;

	if (!writer || !compressed)
		return error_no_memory(error);
	writer->report = report;
	writer->tables = (struct pprof_tables){ .profile = report->profile, .out = compressed };
	result = put_profile(writer, error);
	pprof_tables_clear(&writer->tables);
	free(writer->types.items);
	interner_clear(&writer->keys);
	free(writer->events.items);
	hash_map_clear(&writer->values);
	return result;
}
