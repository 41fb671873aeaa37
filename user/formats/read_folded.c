/* Reads folded stacks: on each line, frames with semicolons between, a space and a weight. */
#include "formats/spelling.h"

struct folded_reader {
	struct importer *importer;
	uint32_t metric;
	struct interner names;
	ARRAY(uint32_t) frames_by_name;
	ARRAY(uint32_t) frames; /* of a line, leaf first */
	uint64_t lines_with_two_numbers;
};

/* Splits the last word off `line`, which is trimmed. False unless it is a number after a name. */
static bool take_number(struct slice *line, struct decimal *number)
{
	struct slice word = { line->end, line->end };

	while (word.at > line->at && !is_blank(word.at[-1]))
		word.at--;
	if (word.at == line->at || !decimal_parse(word, number))
		return false;
	line->end = word.at;
	*line = slice_trim(*line);
	return true;
}

bool is_folded_line(struct slice line)
{
	struct decimal weight;

	line = slice_trim(line);
	return take_number(&line, &weight);
}

static uint32_t find_frame(struct folded_reader *reader, struct slice name)
{
	struct importer *importer = reader->importer;
	struct profile_frame frame = { 0 };
	bool added;
	uint32_t id = interner_add(&reader->names, name.at, slice_size(name), &added);

	if (!importer_check(importer, id))
		return 0;
	if (!added)
		return reader->frames_by_name.items[id - 1];
	frame.kind = spelling_take_suffix(&name);
	frame.name = importer_text(importer, name);
	id = importer_frame(importer, frame);
	importer_check(importer, array_push(&reader->frames_by_name, id));
	return id;
}

static uint32_t find_stack(struct folded_reader *reader, struct slice line)
{
	struct importer *importer = reader->importer;

	reader->frames.count = 0;
	while (line.at < line.end && reader->frames.count <= PROFILE_DEPTH_LIMIT &&
	       !importer_failed(importer)) {
		const char *semicolon = memrchr(line.at, ';', slice_size(line));
		struct slice name =
			slice_trim((struct slice){ semicolon ? semicolon + 1 : line.at, line.end });

		if (slice_size(name))
			importer_check(importer,
				       array_push(&reader->frames, find_frame(reader, name)));
		line.end = semicolon ?: line.at;
	}
	return importer_stack(importer, reader->frames.items, reader->frames.count);
}

/* Keeps as many of the weight's decimals as there is room for. */
static bool scale_weight(struct decimal number, uint64_t *weight, unsigned *decimals)
{
	for (; number.exponent < 0 && number.digits && number.digits % 10 == 0; number.exponent++)
		number.digits /= 10;
	*decimals = number.digits ? MIN(MAX(-number.exponent, 0), METRIC_DECIMAL_LIMIT) : 0;
	while (!decimal_scale(number, *decimals, weight))
		if (!(*decimals)--)
			return false;
	return true;
}

static void read_line(struct folded_reader *reader, struct slice line)
{
	struct importer *importer = reader->importer;
	struct weighted_sample sample = { .metric = reader->metric };
	const char *fault = NULL;
	struct decimal number;
	unsigned decimals;

	if (!take_number(&line, &number))
		fault = "it is not a stack, a space and a weight";
	else if (number.negative && number.digits)
		fault = "its weight is negative";
	else if (!scale_weight(number, &sample.weight, &decimals))
		fault = "its weight passes 2^62";
	if (fault) {
		importer_skip(importer, IMPORT_BAD_LINE, importer->in->line, fault);
		return;
	}
	importer->losses[IMPORT_BAD_WEIGHT] += number.digits && !sample.weight;
	reader->lines_with_two_numbers += is_folded_line(line);
	sample.stack = find_stack(reader, line);
	if (importer_count_event(importer))
		importer_sample(importer, sample, decimals);
}

void read_folded(struct importer *importer)
{
	const char *samples = importer_text(importer, slice_of("samples"));
	struct folded_reader reader = { importer, importer_metric(importer, samples, samples),
					.lines_with_two_numbers = 0 };
	struct slice line;

	while (!importer_failed(importer) && input_stream_line(importer->in, &line)) {
		line = slice_trim(line);
		if (slice_size(line) && *line.at != '#' && !slice_starts(line, "//"))
			read_line(&reader, line);
	}
	if (importer->events > 1 && reader.lines_with_two_numbers == importer->events)
		importer_note(importer,
			      "has two numbers at the end of every line. The last was read as the "
			      "weight, and the other as part of a name. If it is a differential "
			      "file, give its two sides to `stackfuse diff` instead.");
	interner_clear(&reader.names);
	free(reader.frames_by_name.items);
	free(reader.frames.items);
}
