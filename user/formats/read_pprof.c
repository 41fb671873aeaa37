/* Reads pprof's protocol buffers. Each sample type becomes a metric. */
#include "formats/spelling.h"

#include "pprof.pb-c.h"

#define MEMORY_LIMIT (UINT64_C(2) << 30)

enum {
	SIZE_LIMIT = 256 << 20,
	FRAMES_PER_BYTE = 64, /* on average, once locations are expanded */
	WIRE_NUMBER = 0,
	WIRE_BYTES = 2,
};

struct column {
	uint32_t metric, decimals;
};

struct pprof_reader {
	struct importer *importer;
	Pprof__Profile *message;
	struct arena arena;
	uint64_t allocated, frame_budget;

	const char **texts, **function_names; /* by string, once they are cleaned */
	struct column *columns;
	struct hash_map mappings, functions; /* messages by ID */
	struct hash_map locations;	     /* by ID: where its frames start, and their number */
	ARRAY(uint32_t) location_frames;
	ARRAY(uint32_t) frames; /* of a sample */
};

static bool take_varint(struct slice *bytes, uint64_t *value)
{
	*value = 0;
	for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
		*value |= (uint64_t)(*bytes->at & 0x7f) << shift;
		if (!(*bytes->at++ & 0x80))
			return true;
	}
	return false;
}

/* It has no magic number, but text does not hold control bytes in the right fields. */
bool is_pprof(struct slice head)
{
	const unsigned messages = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 11;
	bool binary = false;
	uint64_t tag, value;
	int fields = 0;

	for (size_t i = 0; i < MIN(slice_size(head), 256); i++)
		binary |= (unsigned char)head.at[i] < '\t';
	for (; fields < 16 && take_varint(&head, &tag) && take_varint(&head, &value); fields++) {
		uint64_t field = tag >> 3, type = tag & 7;

		if (!field || field > 31 ||
		    (type != WIRE_BYTES && (type != WIRE_NUMBER || messages >> field & 1)))
			return false;
		if (type == WIRE_BYTES)
			head.at += MIN(value, slice_size(head));
	}
	return binary && fields > 1;
}

static void *allocate(void *context, size_t size)
{
	struct pprof_reader *reader = context;
	void *memory;

	/* Two bytes of input can ask for a hundred. */
	reader->allocated += size;
	if (reader->allocated > MEMORY_LIMIT) {
		importer_refuse(reader->importer, -EFBIG,
				"takes more than the limit of 2 GiB to unpack.");
		return NULL;
	}
	memory = arena_alloc(&reader->arena, size + 1);
	importer_check(reader->importer, memory);
	return memory;
}

static void release(void *context, void *memory)
{
	(void)context;
	(void)memory;
}

static void *allocate_zeros(struct pprof_reader *reader, size_t size)
{
	void *memory = allocate(reader, size);

	return memory ? memset(memory, 0, size) : NULL;
}

static void refuse_reference(struct pprof_reader *reader, const char *what)
{
	importer_refuse(reader->importer, -EIO, "is damaged: it refers to a %s that is missing.",
			what);
}

static struct slice raw_text(struct pprof_reader *reader, uint64_t index)
{
	const ProtobufCBinaryData *bytes = reader->message->strings;

	if (index >= reader->message->n_strings)
		refuse_reference(reader, "string");
	else if (bytes[index].len)
		return (struct slice){ (char *)bytes[index].data,
				       (char *)bytes[index].data + bytes[index].len };
	return slice_of("");
}

static const char *text(struct pprof_reader *reader, uint64_t index)
{
	struct slice raw = raw_text(reader, index);

	if (importer_failed(reader->importer))
		return "";
	return reader->texts[index] = reader->texts[index] ?: importer_text(reader->importer, raw);
}

static void add_column(struct pprof_reader *reader, size_t place)
{
	const Pprof__ValueType *type = reader->message->sample_types[place];
	const char *name = text(reader, type->type_text), *unit = text(reader, type->unit_text);
	struct column *column = &reader->columns[place];

	/* How stackfuse writes fractional weights. */
	if (starts_with(unit, "1e-") && is_digit(unit[3]) && unit[4] == ' ') {
		column->decimals = unit[3] - '0';
		unit = importer_text(reader->importer, slice_of(unit + 5));
	}
	column->metric = importer_metric(reader->importer, name, unit);
}

/* The default goes first, since reports show the first metric. */
static void add_columns(struct pprof_reader *reader)
{
	const Pprof__Profile *message = reader->message;
	const char *wanted = text(reader, message->default_sample_type_text);
	size_t first = message->n_sample_types - 1;

	for (size_t i = 0; i < message->n_sample_types && *wanted; i++)
		if (text(reader, message->sample_types[i]->type_text) == wanted)
			first = i;
	add_column(reader, first);
	for (size_t i = 0; i < message->n_sample_types; i++)
		add_column(reader, i);
}

/* A frame with only the kind and the module that its mapping gives it. */
static struct profile_frame frame_in(struct pprof_reader *reader, const Pprof__Mapping *mapping)
{
	/* How stackfuse writes the kinds of frames that have no file. */
	static const char *const kinds[] = {
		[FRAME_NATIVE] = "[unknown]", [FRAME_KERNEL] = "[kernel]", [FRAME_JIT] = "[jit]",
		[FRAME_PYTHON] = "[python]",  [FRAME_DEVICE] = "[gpu]",	   [FRAME_RANGE] = "[nvtx]",
	};
	struct profile_frame frame = { .kind = FRAME_NATIVE };
	const char *path = mapping ? text(reader, mapping->path_text) : "", *build_id;
	struct slice file;

	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
		if (kinds[kind] && strcmp(path, kinds[kind]) == 0)
			return (struct profile_frame){ .kind = kind };
	if (!*path)
		return frame;
	build_id = text(reader, mapping->build_id_text);
	frame.module = importer_module(reader->importer, path, *build_id ? build_id : NULL);
	file = (struct slice){ path, path + strnlen(path, PATH_MAX) };
	if (spelling_is_kernel(file))
		frame.kind = FRAME_KERNEL;
	else if (spelling_is_jit(file))
		frame.kind = FRAME_JIT;
	return frame;
}

static const char *function_name(struct pprof_reader *reader, const Pprof__Function *function,
				 enum frame_kind kind)
{
	uint64_t index = *text(reader, function->name_text) ? function->name_text
							    : function->system_name_text;
	struct slice name = raw_text(reader, index);
	const char *file = text(reader, function->file_text);
	char tail[NAME_MAX + 4];

	if (importer_failed(reader->importer) || reader->function_names[index])
		return importer_failed(reader->importer) ? "" : reader->function_names[index];
	/* As in pprof, a name with no system name is final, unless it is plainly mangled. */
	if (kind == FRAME_NATIVE &&
	    (function->system_name_text || slice_starts(name, "_Z") || slice_starts(name, "_R")))
		return reader->function_names[index] = spelling_of_function(reader->importer, name);
	/* Reports add a Python function's file to its name again. */
	snprintf(tail, sizeof(tail), " (%.255s)", path_name(file));
	if (kind == FRAME_PYTHON && slice_ends(name, tail))
		name.end -= strlen(tail);
	return reader->function_names[index] = importer_text(reader->importer, name);
}

static void add_frame(struct pprof_reader *reader, struct profile_frame frame)
{
	if (!frame.module &&
	    (strcmp(frame.name, MARK_TRUNCATED) == 0 || strcmp(frame.name, MARK_RECOVERED) == 0 ||
	     strcmp(frame.name, MARK_NO_LAUNCH_STACK) == 0 ||
	     strcmp(frame.name, MARK_NO_STACK) == 0))
		frame.kind = FRAME_MARK;
	importer_check(reader->importer, array_push(&reader->location_frames,
						    importer_frame(reader->importer, frame)));
}

static void add_address(struct pprof_reader *reader, struct profile_frame frame,
			const Pprof__Mapping *mapping, uint64_t address)
{
	char name[NAME_MAX + 32];

	if (frame.module)
		snprintf(name, sizeof(name), "%.255s+0x%lx",
			 path_name(text(reader, mapping->path_text)),
			 address - mapping->start + mapping->file_offset);
	else
		snprintf(name, sizeof(name), "0x%lx", address);
	frame.name = importer_text(reader->importer, slice_of(name));
	add_frame(reader, frame);
}

static void add_location(struct pprof_reader *reader, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping =
		hash_map_get_pointer(&reader->mappings, location->mapping_id);
	const struct profile_frame outer = frame_in(reader, mapping);
	uint64_t first = reader->location_frames.count;

	for (size_t i = 0; i < location->n_lines; i++) {
		const Pprof__Line *line = location->lines[i];
		const Pprof__Function *function =
			hash_map_get_pointer(&reader->functions, line->function_id);
		struct profile_frame frame = outer;

		if (!function && line->function_id)
			refuse_reference(reader, "function");
		frame.name = function ? function_name(reader, function, outer.kind) : "";
		if (!*frame.name)
			continue;
		frame.kind = i + 1 < location->n_lines ? FRAME_INLINED : outer.kind;
		frame.file = *text(reader, function->file_text) ? text(reader, function->file_text)
								: NULL;
		frame.line = line->line > 0 && line->line <= UINT32_MAX ? line->line : 0;
		add_frame(reader, frame);
	}
	if (reader->location_frames.count == first)
		add_address(reader, outer, mapping, location->address);
	importer_check(reader->importer,
		       hash_map_put(&reader->locations, location->id,
				    first << 32 | (reader->location_frames.count - first)));
}

static uint32_t label_number(struct pprof_reader *reader, const Pprof__Label *label)
{
	uint64_t number = label->number;

	whole_parse(raw_text(reader, label->value_text), UINT32_MAX, &number);
	return number;
}

/* The keys are those of stackfuse, Parca and OpenTelemetry. */
static uint32_t find_thread(struct pprof_reader *reader, const Pprof__Sample *sample)
{
	struct imported_task task = { 0 };

	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];
		struct slice key = raw_text(reader, label->key_text);
		const char *value = label->value_text ? text(reader, label->value_text) : NULL;

		if (slice_is(key, "pid") || slice_is(key, "process.pid"))
			task.pid = label_number(reader, label);
		else if (slice_is(key, "tid") || slice_is(key, "thread.id") ||
			 slice_is(key, "thread_id"))
			task.tid = label_number(reader, label);
		else if (slice_is(key, "process") || slice_is(key, "comm"))
			task.process_name = value;
		else if (slice_is(key, "thread") || slice_is(key, "thread.name") ||
			 slice_is(key, "thread_name"))
			task.name = value;
		else if (slice_is(key, "rank"))
			task.rank = value;
		else if (slice_is(key, "host"))
			task.host = value;
	}
	if (!task.pid && !task.tid && !task.process_name && !task.name)
		return 0;
	task.process_name = task.process_name ?: task.name ?: importer_text(reader->importer, slice_of("[unknown]"));
	task.name = task.name ?: task.process_name;
	return importer_thread(reader->importer, &task);
}

static uint32_t find_stack(struct pprof_reader *reader, const Pprof__Sample *sample)
{
	reader->frames.count = 0;
	for (size_t i = 0;
	     i < sample->n_location_ids && reader->frames.count <= PROFILE_DEPTH_LIMIT; i++) {
		uint64_t run = hash_map_get(&reader->locations, sample->location_ids[i]);
		uint32_t count = run;

		if (!run)
			refuse_reference(reader, "location");
		if (__builtin_sub_overflow(reader->frame_budget, count, &reader->frame_budget))
			importer_refuse(reader->importer, -E2BIG,
					"has more than %d frames for each of its bytes, which is "
					"the limit.",
					FRAMES_PER_BYTE);
		if (importer_failed(reader->importer) ||
		    !importer_check(reader->importer, array_reserve(&reader->frames, count)))
			return 0;
		memcpy(reader->frames.items + reader->frames.count,
		       reader->location_frames.items + (run >> 32), count * sizeof(uint32_t));
		reader->frames.count += count;
	}
	return importer_stack(reader->importer, reader->frames.items, reader->frames.count);
}

static void add_sample(struct pprof_reader *reader, const Pprof__Sample *sample)
{
	struct importer *importer = reader->importer;
	struct weighted_sample row = { .thread = find_thread(reader, sample),
				       .stack = find_stack(reader, sample) };

	if (sample->n_values != reader->message->n_sample_types)
		importer_refuse(importer, -EIO,
				"is damaged: a sample has %zu values for %zu types.",
				sample->n_values, reader->message->n_sample_types);
	for (size_t i = 0; i < sample->n_values && importer_count_event(importer); i++) {
		importer->losses[IMPORT_BAD_WEIGHT] += sample->values[i] < 0;
		row.metric = reader->columns[i].metric;
		row.weight = MAX(sample->values[i], 0);
		importer_sample(importer, row, reader->columns[i].decimals);
	}
}

static void read_message(struct pprof_reader *reader)
{
	struct importer *importer = reader->importer;
	const Pprof__Profile *message = reader->message;

	reader->texts = allocate_zeros(reader, message->n_strings * sizeof(char *));
	reader->function_names = allocate_zeros(reader, message->n_strings * sizeof(char *));
	reader->columns = allocate_zeros(reader, message->n_sample_types * sizeof(struct column));
	if (!reader->texts || !reader->function_names || !reader->columns)
		return;
	add_columns(reader);
	for (size_t i = 0; i < message->n_mappings; i++)
		importer_check(importer,
			       hash_map_put_pointer(&reader->mappings, message->mappings[i]->id,
						    message->mappings[i]));
	for (size_t i = 0; i < message->n_functions; i++)
		importer_check(importer,
			       hash_map_put_pointer(&reader->functions, message->functions[i]->id,
						    message->functions[i]));
	for (size_t i = 0; i < message->n_locations && !importer_failed(importer); i++)
		add_location(reader, message->locations[i]);
	for (size_t i = 0; i < message->n_samples && !importer_failed(importer); i++)
		add_sample(reader, message->samples[i]);
	/* A profile of an idle program has no samples, and is no fault. */
	importer->events = MAX(importer->events, 1);
	if (message->start_ns > 0 && message->start_ns < IMPORT_TIME_LIMIT_NS)
		importer_cover(importer, message->start_ns,
			       message->start_ns + MIN(MAX(message->duration_ns, 0),
						       IMPORT_TIME_LIMIT_NS - message->start_ns));
}

void read_pprof(struct importer *importer)
{
	struct input_stream *in = importer->in;
	struct pprof_reader reader = { .importer = importer };
	ProtobufCAllocator allocator = { allocate, release, &reader };

	in->failure = input_stream_fill_all(in, SIZE_LIMIT);
	if (in->failure || in->damage)
		return;
	reader.frame_budget = FRAMES_PER_BYTE * (uint64_t)(in->end - in->at);
	reader.message = pprof__profile__unpack(&allocator, in->end - in->at, (uint8_t *)in->at);
	if (reader.message && reader.message->n_sample_types)
		read_message(&reader);
	else
		importer_refuse(importer, -EIO, "is damaged, or is not a pprof profile.");
	arena_clear(&reader.arena);
	hash_map_clear(&reader.mappings);
	hash_map_clear(&reader.functions);
	hash_map_clear(&reader.locations);
	free(reader.location_frames.items);
	free(reader.frames.items);
}
