/* Pyroscope makes a series of each sample's labels, so this pprof file, unlike others, has none. */
#include "formats/push.h"

#include "base/clock.h"
#include "formats/pprof_tables.h"

#include <pyroscope.pb-c.h>

struct encoder {
	struct pprof_tables tables;
	uint32_t frames[METRIC_FRAME_LIMIT];
	uint64_t locations[PUSH_DEPTH_LIMIT];
};

/* A profile type is NAME:TYPE:nanoseconds:TYPE:nanoseconds. */
static const struct {
	const char *name, *type;
} profile_types[] = {
	[METRIC_CPU] = { "process_cpu", "cpu" },
	[METRIC_GPU] = { "gpu", "gpu" },
	[METRIC_WAIT] = { "off_cpu", "off_cpu" },
};

static uint64_t locate(void *tables, const uint32_t *frames, size_t count)
{
	return pprof_location(tables, frames, count);
}

static void put_profile(struct encoder *encoder, const struct push_part *part)
{
	struct pprof_tables *tables = &encoder->tables;
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
	Pprof__Profile header = PPROF__PROFILE__INIT, row = PPROF__PROFILE__INIT;
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	int64_t value;

	type.type_text = pprof_text(tables, profile_types[part->metric].type);
	type.unit_text = pprof_text(tables, "nanoseconds");
	header.n_sample_types = 1;
	header.sample_types = (Pprof__ValueType *[]){ &type };
	header.period_type = &type;
	header.period =
		part->metric == METRIC_CPU ? NS_PER_SECOND / profile_rate_hz(part->profile) : 1;
	header.start_ns = part->start_ns;
	header.duration_ns = part->duration_ns;
	pprof_put(tables, &header);

	row.n_samples = 1;
	row.samples = (Pprof__Sample *[]){ &sample };
	sample.n_values = 1;
	sample.values = &value;
	sample.location_ids = encoder->locations;
	for (size_t i = 0; i < part->stack_count; i++) {
		value = part->stacks[i].event.weight * header.period;
		sample.n_location_ids =
			push_locations(part->profile, &part->stacks[i], encoder->frames, locate,
				       tables, encoder->locations);
		pprof_put(tables, &row);
	}
}

static bool write_file(const struct push_part *part, struct push_body *file)
{
	AUTO_FREE struct encoder *encoder = malloc(sizeof(*encoder));
	AUTO_FREE char *plain = NULL;
	size_t size;
	AUTO_FCLOSE FILE *out = open_memstream(&plain, &size);
	bool done;

	if (!encoder || !out)
		return false;
	encoder->tables = (struct pprof_tables){ .profile = part->profile, .out = out };
	put_profile(encoder, part);
	done = !encoder->tables.out_of_memory && fflush(out) == 0 && !ferror(out);
	pprof_tables_clear(&encoder->tables);
	return done && push_compress(plain, size, file);
}

static void write_uuid(const uint8_t id[PUSH_ID_SIZE], char *text)
{
	for (int i = 0; i < PUSH_ID_SIZE; i++)
		text += sprintf(text, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", id[i]);
}

static bool wrap(const struct push_part *part, const struct push_body *pprof,
		 struct push_body *body)
{
	Pyroscope__Label labels[PUSH_LABEL_LIMIT + 1], *pointers[PUSH_LABEL_LIMIT + 1];
	Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT;
	Pyroscope__File file = PYROSCOPE__FILE__INIT;
	char id[2 * PUSH_ID_SIZE + 5];

	for (size_t i = 0; i <= part->label_count; i++) {
		struct profile_label label = { "__name__", profile_types[part->metric].name };

		label = i ? part->labels[i - 1] : label;
		pyroscope__label__init(&labels[i]);
		labels[i].name = (char *)label.key;
		labels[i].value = (char *)label.value;
		pointers[i] = &labels[i];
	}
	write_uuid(part->id, id);
	file.id = id;
	file.pprof = (ProtobufCBinaryData){ pprof->size, (uint8_t *)pprof->bytes };
	series.n_labels = part->label_count + 1;
	series.labels = pointers;
	series.n_files = 1;
	series.files = (Pyroscope__File *[]){ &file };
	request.n_series = 1;
	request.series = (Pyroscope__Series *[]){ &series };
	body->bytes = malloc(pyroscope__request__get_packed_size(&request));
	if (body->bytes)
		body->size = pyroscope__request__pack(&request, (uint8_t *)body->bytes);
	body->plain_size = pprof->plain_size;
	return body->bytes;
}

bool push_encode_pyroscope(const struct push_part *part, struct push_body *body)
{
	struct push_body file = { 0 };
	bool done = write_file(part, &file) && wrap(part, &file, body);

	free(file.bytes);
	return done;
}
