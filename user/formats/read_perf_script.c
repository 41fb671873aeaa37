/* Reads the text of `perf script`. Each of its events becomes a metric. */
#include "formats/perf_line.h"
#include "formats/spelling.h"

enum {
	CACHE_LIMIT = 1 << 20 /* lines */
};

struct perf_reader {
	struct importer *importer;
	struct weighted_sample sample;
	bool in_sample, has_headers;
	ARRAY(uint32_t) frames; /* of the sample, leaf first */
	uint32_t lone_frame;	/* of the sample's header, which serves if no call chain follows */

	/* Nearly every line was seen before: a salted hash of one that is one frame gives that. */
	struct hash_map lines;

	struct interner names;
	ARRAY(const char *) clean_names;
	struct hash_map metrics, modifiers; /* by the address of an event's name */
};

bool is_perf_script_line(struct slice line)
{
	struct slice rest = slice_trim(line);
	struct perf_header header;

	if (perf_parse_header(line, &header))
		return header.has_time || !is_folded_line(line);
	return perf_take_address(&rest) && !is_folded_line(line) &&
	       (*line.at == '\t' || slice_size(perf_parse_frame(rest).module));
}

/* As importer_text, but faster for a text that it has seen. */
static const char *known_text(struct perf_reader *reader, struct slice text)
{
	struct importer *importer = reader->importer;
	bool added;
	uint32_t id = interner_add(&reader->names, text.at, slice_size(text), &added);

	if (added)
		importer_check(importer,
			       array_push(&reader->clean_names, importer_text(importer, text)));
	return importer_check(importer, id) && !importer_failed(importer)
		       ? reader->clean_names.items[id - 1]
		       : "";
}

/* Code with no symbol is named after its file, as other tools do: perf gives no function's start.
 */
static const char *name_after_module(struct importer *importer, const char *path)
{
	char name[NAME_MAX + 3];

	snprintf(name, sizeof(name), *path == '[' ? "%.255s" : "[%.255s]",
		 *path ? path_name(path) : "unknown");
	return importer_text(importer, slice_of(name));
}

static void push_frame(struct perf_reader *reader, uint32_t frame)
{
	if (reader->frames.count <= PROFILE_DEPTH_LIMIT)
		importer_check(reader->importer, array_push(&reader->frames, frame));
}

/* Java's agents write a method and those inlined into it as "outer->inner". */
static void add_jit_frames(struct perf_reader *reader, struct slice symbol, uint32_t module)
{
	struct profile_frame frame = { .kind = FRAME_INLINED, .module = module };

	for (const char *at = symbol.end - 1; at - symbol.at > 2; at--) {
		if (at[-2] != '-' || at[-1] != '>' || at[-3] == ' ' || at == symbol.end ||
		    slice_ends((struct slice){ symbol.at, at }, "operator->"))
			continue;
		frame.name = importer_text(reader->importer, (struct slice){ at, symbol.end });
		push_frame(reader, importer_frame(reader->importer, frame));
		symbol.end = at - 2;
	}
	frame.kind = FRAME_JIT;
	frame.name = importer_text(reader->importer, symbol);
	push_frame(reader, importer_frame(reader->importer, frame));
}

static void add_frames(struct perf_reader *reader, struct perf_frame parsed)
{
	struct importer *importer = reader->importer;
	struct profile_frame frame = { .kind = FRAME_NATIVE };
	const char *path = "";

	if (slice_is(parsed.module, "inlined")) {
		frame.kind = FRAME_INLINED;
	} else if (slice_size(parsed.module) && !slice_is(parsed.module, "[unknown]")) {
		path = known_text(reader, parsed.module);
		frame.module = importer_module(importer, path, NULL);
		frame.kind = spelling_is_kernel(parsed.module) ? FRAME_KERNEL
			     : spelling_is_jit(parsed.module)  ? FRAME_JIT
							       : FRAME_NATIVE;
	}
	if (!slice_size(parsed.symbol) || slice_is(parsed.symbol, "[unknown]")) {
		frame.name = name_after_module(importer, path);
	} else if (frame.kind == FRAME_JIT) {
		add_jit_frames(reader, parsed.symbol, frame.module);
		return;
	} else {
		frame.name = spelling_of_function(importer, parsed.symbol);
	}
	push_frame(reader, importer_frame(reader->importer, frame));
}

/* `text` is what follows the address. */
static void read_frame(struct perf_reader *reader, struct slice text)
{
	uint64_t key = hash_bytes(text.at, slice_size(text), (uintptr_t)reader);
	uint32_t frame = hash_map_get(&reader->lines, key);
	size_t before = reader->frames.count;

	if (frame) {
		push_frame(reader, frame);
		return;
	}
	add_frames(reader, perf_parse_frame(text));
	if (reader->lines.count == CACHE_LIMIT)
		hash_map_clear(&reader->lines);
	if (reader->frames.count == before + 1 && before < PROFILE_DEPTH_LIMIT &&
	    !importer_failed(reader->importer))
		importer_check(reader->importer,
			       hash_map_put(&reader->lines, key, reader->frames.items[before]));
}

static void end_sample(struct perf_reader *reader)
{
	struct importer *importer = reader->importer;

	if (!reader->in_sample)
		return;
	if (!reader->frames.count && reader->lone_frame)
		reader->sample.stack = importer_stack(importer, &reader->lone_frame, 1);
	else
		reader->sample.stack =
			importer_stack(importer, reader->frames.items, reader->frames.count);
	if (importer_count_event(importer))
		importer_sample(importer, reader->sample, 0);
	reader->in_sample = false;
	reader->frames.count = reader->lone_frame = 0;
}

static uint32_t find_metric(struct perf_reader *reader, const struct perf_header *header)
{
	struct importer *importer = reader->importer;
	const char *name =
		known_text(reader, slice_size(header->event) ? header->event : slice_of("samples"));
	const char *modifiers = known_text(reader, header->modifiers), *unit = "samples", *first;
	uint64_t key = (uintptr_t)name + header->has_period;
	uint32_t metric = hash_map_get(&reader->metrics, key);

	if (!metric) {
		if (header->has_period)
			unit = strcmp(name, "cpu-clock") == 0 || strcmp(name, "task-clock") == 0
				       ? "nanoseconds"
				       : "count";
		metric = importer_metric(importer, name, importer_text(importer, slice_of(unit)));
		importer_check(importer,
			       metric && hash_map_put(&reader->metrics, key, metric) &&
				       hash_map_put(&reader->modifiers, key, (uintptr_t)modifiers));
	}
	first = hash_map_get_pointer(&reader->modifiers, key);
	if (first && first != modifiers) {
		importer_note(importer,
			      "has the event %.100s with different modifiers. They are summed.",
			      name);
		hash_map_remove(&reader->modifiers, key);
	}
	return metric;
}

/* What --show-task-events and the like add. Only a loss matters: "PERF_RECORD_LOST lost 12". */
static void read_record(struct perf_reader *reader, struct slice text)
{
	uint64_t count, *lost = &reader->importer->losses[IMPORT_SOURCE_LOST];
	const char *space = memrchr(text.at, ' ', slice_size(text));

	if (slice_starts(text, "PERF_RECORD_LOST") && space &&
	    whole_parse((struct slice){ space + 1, text.end }, UINT32_MAX, &count))
		*lost += count;
}

static void start_sample(struct perf_reader *reader, struct perf_header *header)
{
	struct importer *importer = reader->importer;
	const char *name = known_text(reader, header->comm);
	const struct imported_task task = { header->pid, header->tid, .process_name = name,
					    .name = name };

	end_sample(reader);
	if (slice_starts(header->rest, "PERF_RECORD_")) {
		read_record(reader, header->rest);
		return;
	}
	reader->in_sample = true;
	reader->sample = (struct weighted_sample){
		.time_ns = header->has_time ? MAX(header->time_ns, 1) : 0,
		.weight = header->has_period ? header->period : 1,
		.metric = find_metric(reader, header),
		.thread = *name || header->tid ? importer_thread(importer, &task) : 0,
	};
	if (header->has_time)
		importer_cover(importer, reader->sample.time_ns, reader->sample.time_ns);
	/* A tracepoint's fields stand here too. */
	if (perf_take_address(&header->rest) && slice_size(header->rest)) {
		read_frame(reader, header->rest);
		reader->lone_frame = reader->frames.count ? reader->frames.items[0] : 0;
		reader->frames.count = 0;
	}
}

static void read_comment(struct perf_reader *reader, struct slice line)
{
	struct profile_source *source = &reader->importer->source;
	const struct {
		const char *key, **value;
	} fields[] = { { "# hostname : ", &source->host },
		       { "# os release : ", &source->kernel },
		       { "# cmdline : ", &source->command } };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (slice_starts(line, fields[i].key))
			*fields[i].value = importer_text(
				reader->importer,
				(struct slice){ line.at + strlen(fields[i].key), line.end });
}

/* With -F +srcline a frame is followed by "file.c:12", "??:0" or "libc.so[1a2b]". */
static bool read_source_line(struct perf_reader *reader, struct slice text)
{
	struct importer *importer = reader->importer;
	uint32_t *last = reader->frames.count ? &reader->frames.items[reader->frames.count - 1]
					      : &reader->lone_frame;
	struct profile_frame frame = importer->profile->frames.items[*last];
	const char *colon;
	uint64_t line;

	if (!*last)
		return false;
	if (slice_ends(text, " (inlined)")) {
		text.end -= strlen(" (inlined)");
		frame.kind = FRAME_INLINED;
	}
	colon = memrchr(text.at, ':', slice_size(text));
	if (!colon || !whole_parse((struct slice){ colon + 1, text.end }, UINT32_MAX, &line)) {
		if (!slice_ends(text, "]") && !slice_find(text, "+"))
			return false;
	} else if (colon > text.at && !slice_starts(text, "??")) {
		frame.file = known_text(reader, (struct slice){ text.at, colon });
		frame.line = line;
	}
	*last = importer_frame(importer, frame);
	return true;
}

/* The next line may not be read yet. */
static bool precedes_call_chain(const struct input_stream *in)
{
	return in->at == in->end || *in->at == '\t';
}

/* A call chain's lines start with a tab, unless an editor or a web page has been at them. */
static bool read_header(struct perf_reader *reader, struct slice line, struct slice text,
			bool like_frame)
{
	bool indented = is_blank(*line.at);
	struct perf_header header;

	if (like_frame && *line.at == '\t')
		return false;
	if (perf_parse_header(text, &header)) {
		if (!header.has_time &&
		    (*line.at == '#' || (like_frame && indented && reader->frames.count)))
			return false;
		reader->has_headers = true;
	} else if (!reader->has_headers && !reader->in_sample && *line.at != '#' &&
		   precedes_call_chain(reader->importer->in)) {
		header = perf_parse_bare_header(line);
	} else {
		return false;
	}
	start_sample(reader, &header);
	return true;
}

static bool read_line(struct perf_reader *reader, struct slice line, struct slice text)
{
	struct slice frame = text;
	bool is_frame = perf_take_address(&frame);

	if (read_header(reader, line, text, is_frame))
		return true;
	if (*text.at == '#') {
		read_comment(reader, text);
		return true;
	}
	if (!is_frame)
		return slice_starts(text, "PERF_RECORD_") ||
		       (*line.at == ' ' && read_source_line(reader, text));
	/* `perf script -F ip,sym` prints call chains alone. */
	if (!reader->in_sample && !reader->has_headers && *line.at == '\t') {
		struct perf_header none = perf_empty_header();

		start_sample(reader, &none);
	}
	if (reader->in_sample)
		read_frame(reader, frame);
	return reader->in_sample;
}

void read_perf_script(struct importer *importer)
{
	struct perf_reader reader = { .importer = importer };
	struct slice line;

	while (!importer_failed(importer) && input_stream_line(importer->in, &line)) {
		struct slice text = slice_trim(line);

		if (!slice_size(text))
			end_sample(&reader);
		else if (!read_line(&reader, line, text))
			importer_skip(importer, IMPORT_BAD_LINE, importer->in->line,
				      "it neither starts a sample nor is a frame of one");
	}
	if (!importer->in->damage)
		end_sample(&reader);
	free(reader.frames.items);
	hash_map_clear(&reader.lines);
	interner_clear(&reader.names);
	free(reader.clean_names.items);
	hash_map_clear(&reader.metrics);
	hash_map_clear(&reader.modifiers);
}
