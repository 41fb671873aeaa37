/* As in pprof_tables.h, each entry of a table is written when it is first used, and none is held.
 */
#include "formats/push.h"

#include "base/clock.h"

#include <otlp.pb-c.h>

struct packed {
	ARRAY(uint8_t) bytes;
};

struct encoder {
	const struct profile *profile;
	struct packed dictionary, samples, request;
	struct interner texts, attributes, mappings, functions, locations, stacks;
	bool out_of_memory;
};

static void put(struct encoder *encoder, struct packed *to, const ProtobufCMessage *message)
{
	if (array_reserve(&to->bytes, protobuf_c_message_get_packed_size(message) + 1))
		to->bytes.count +=
			protobuf_c_message_pack(message, to->bytes.items + to->bytes.count);
	else
		encoder->out_of_memory = true;
}

/* Returns the index of the entry with this key. `entry` holds it alone, for when it is new. */
static int32_t add(struct encoder *encoder, struct interner *table, const void *key, size_t size,
		   const Otlp__Dictionary *entry)
{
	bool added = false;
	uint32_t index = interner_add(table, key, size, &added);

	encoder->out_of_memory |= !index;
	if (added)
		put(encoder, &encoder->dictionary, &entry->base);
	return index;
}

static void put_empty_entries(struct encoder *encoder)
{
	Otlp__Dictionary first = OTLP__DICTIONARY__INIT;

	first.n_mappings = first.n_locations = first.n_functions = first.n_links = 1;
	first.n_strings = first.n_attributes = first.n_stacks = 1;
	first.mappings = (Otlp__Mapping *[]){ &(Otlp__Mapping)OTLP__MAPPING__INIT };
	first.locations = (Otlp__Location *[]){ &(Otlp__Location)OTLP__LOCATION__INIT };
	first.functions = (Otlp__Function *[]){ &(Otlp__Function)OTLP__FUNCTION__INIT };
	first.links = (Otlp__Link *[]){ &(Otlp__Link)OTLP__LINK__INIT };
	first.strings = (char *[]){ "" };
	first.attributes = (Otlp__Attribute *[]){ &(Otlp__Attribute)OTLP__ATTRIBUTE__INIT };
	first.stacks = (Otlp__Stack *[]){ &(Otlp__Stack)OTLP__STACK__INIT };
	put(encoder, &encoder->dictionary, &first.base);
}

static int32_t add_text(struct encoder *encoder, const char *text)
{
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;

	entry.n_strings = 1;
	entry.strings = (char **)&text;
	return text && *text ? add(encoder, &encoder->texts, text, strlen(text), &entry) : 0;
}

/* Returns 0 if there is no value. */
static int32_t add_attribute(struct encoder *encoder, const char *name, const char *text)
{
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT;
	Otlp__Value value = OTLP__VALUE__INIT;
	int32_t key[2];

	if (!text || !*text)
		return 0;
	key[0] = attribute.key_text = add_text(encoder, name);
	key[1] = add_text(encoder, text);
	value.text = (char *)text;
	attribute.value = &value;
	entry.n_attributes = 1;
	entry.attributes = (Otlp__Attribute *[]){ &attribute };
	return add(encoder, &encoder->attributes, key, sizeof(key), &entry);
}

static int32_t add_mapping(struct encoder *encoder, const struct profile_module *module)
{
	int32_t key[] = { add_text(encoder, module->path),
			  add_attribute(encoder, "process.executable.build_id.gnu",
					module->build_id) };
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;

	mapping.path_text = key[0];
	mapping.n_attributes = key[1] != 0;
	mapping.attributes = &key[1];
	entry.n_mappings = 1;
	entry.mappings = (Otlp__Mapping *[]){ &mapping };
	return key[0] || key[1] ? add(encoder, &encoder->mappings, key, sizeof(key), &entry) : 0;
}

static int32_t add_function(struct encoder *encoder, const struct profile_frame *frame)
{
	AUTO_FREE char *name = profile_frame_text(frame, false);
	const int32_t key[] = { add_text(encoder, name), add_text(encoder, frame->file) };
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;
	Otlp__Function function = OTLP__FUNCTION__INIT;

	encoder->out_of_memory |= !name;
	function.name_text = key[0];
	function.file_text = key[1];
	entry.n_functions = 1;
	entry.functions = (Otlp__Function *[]){ &function };
	return add(encoder, &encoder->functions, key, sizeof(key), &entry);
}

/* OpenTelemetry's word for the kind, where it has one. */
static const char *frame_type(enum frame_kind kind)
{
	if (kind == FRAME_NATIVE || kind == FRAME_INLINED)
		return "native";
	return kind == FRAME_KERNEL ? "kernel" : kind == FRAME_PYTHON ? "cpython" : NULL;
}

static void put_location(struct encoder *encoder, const uint32_t *frames, size_t count)
{
	const struct profile *profile = encoder->profile;
	const struct profile_frame *outer = &profile->frames.items[frames[0]];
	AUTO_FREE Otlp__Line *lines = calloc(count, sizeof(*lines));
	AUTO_FREE Otlp__Line **pointers = calloc(count, sizeof(Otlp__Line *));
	int32_t type = add_attribute(encoder, "profile.frame.type", frame_type(outer->kind));
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;
	Otlp__Location location = OTLP__LOCATION__INIT;

	if (!lines || !pointers) {
		encoder->out_of_memory = true;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		otlp__line__init(&lines[i]);
		lines[i].function = add_function(encoder, &profile->frames.items[frames[i]]);
		lines[i].line = profile->frames.items[frames[i]].line;
		pointers[count - 1 - i] = &lines[i];
	}
	location.mapping = add_mapping(encoder, &profile->modules.items[outer->module]);
	location.n_lines = count;
	location.lines = pointers;
	location.n_attributes = type != 0;
	location.attributes = &type;
	entry.n_locations = 1;
	entry.locations = (Otlp__Location *[]){ &location };
	put(encoder, &encoder->dictionary, &entry.base);
}

static uint64_t locate(void *context, const uint32_t *frames, size_t count)
{
	struct encoder *encoder = context;
	bool added = false;
	uint32_t index = interner_add(&encoder->locations, frames, count * sizeof(*frames), &added);

	encoder->out_of_memory |= !index;
	if (added)
		put_location(encoder, frames, count);
	return index;
}

static void put_sample(struct encoder *encoder, const struct push_stack *row, uint32_t *frames)
{
	Otlp__Dictionary entry = OTLP__DICTIONARY__INIT;
	Otlp__Profile part = OTLP__PROFILE__INIT;
	Otlp__Sample sample = OTLP__SAMPLE__INIT;
	Otlp__Stack stack = OTLP__STACK__INIT;
	uint64_t locations[PUSH_DEPTH_LIMIT];
	int32_t indexes[PUSH_DEPTH_LIMIT];

	stack.n_locations =
		push_locations(encoder->profile, row, frames, locate, encoder, locations);
	stack.locations = indexes;
	for (size_t i = 0; i < stack.n_locations; i++)
		indexes[i] = locations[i];
	entry.n_stacks = 1;
	entry.stacks = (Otlp__Stack *[]){ &stack };
	sample.stack = add(encoder, &encoder->stacks, indexes, stack.n_locations * sizeof(*indexes),
			   &entry);
	sample.n_values = 1;
	sample.values = (int64_t[]){ row->event.weight };
	part.n_samples = 1;
	part.samples = (Otlp__Sample *[]){ &sample };
	put(encoder, &encoder->samples, &part.base);
}

/*
 * CPU time and waits are typed as OpenTelemetry's own profiler types them. Pyroscope names any
 * other profile for its period's type.
 */
static void put_header(struct encoder *encoder, const struct push_part *part)
{
	Otlp__ValueType type = OTLP__VALUE_TYPE__INIT, period = OTLP__VALUE_TYPE__INIT;
	Otlp__Profile header = OTLP__PROFILE__INIT;

	type.unit_text = period.unit_text = add_text(encoder, "nanoseconds");
	if (part->metric == METRIC_CPU) {
		type.type_text = add_text(encoder, "samples");
		type.unit_text = add_text(encoder, "count");
		period.type_text = add_text(encoder, "cpu");
		header.period = NS_PER_SECOND / profile_rate_hz(part->profile);
	} else if (part->metric == METRIC_GPU) {
		type.type_text = period.type_text = add_text(encoder, "gpu");
		header.period = 1;
	} else {
		type.type_text = add_text(encoder, "off_cpu");
	}
	header.sample_type = &type;
	header.period_type = header.period ? &period : NULL;
	header.start_ns = part->start_ns;
	header.duration_ns = part->duration_ns;
	header.id = (ProtobufCBinaryData){ PUSH_ID_SIZE, (uint8_t *)part->id };
	put(encoder, &encoder->samples, &header.base);
}

static const char *attribute_name(const char *label)
{
	static const char *const names[][2] = {
		{ "service_name", "service.name" },    { "host", "host.name" },
		{ "namespace", "k8s.namespace.name" }, { "pod", "k8s.pod.name" },
		{ "container", "container.name" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(label, names[i][0]) == 0)
			return names[i][1];
	return label;
}

static ProtobufCBinaryData bytes_of(const struct packed *packed)
{
	return (ProtobufCBinaryData){ packed->bytes.count, packed->bytes.items };
}

static void put_request(struct encoder *encoder, const struct push_part *part)
{
	Otlp__KeyValue pairs[PUSH_LABEL_LIMIT], *pointers[PUSH_LABEL_LIMIT];
	Otlp__Value values[PUSH_LABEL_LIMIT];
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	Otlp__ScopeProfiles scoped = OTLP__SCOPE_PROFILES__INIT;
	Otlp__ResourceProfiles owned = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__Request request = OTLP__REQUEST__INIT;

	for (size_t i = 0; i < part->label_count; i++) {
		otlp__value__init(&values[i]);
		values[i].text = (char *)part->labels[i].value;
		otlp__key_value__init(&pairs[i]);
		pairs[i].key = (char *)attribute_name(part->labels[i].key);
		pairs[i].value = &values[i];
		pointers[i] = &pairs[i];
	}
	resource.n_attributes = part->label_count;
	resource.attributes = pointers;
	scope.name = "stackfuse";
	scope.version = STACKFUSE_VERSION;
	scoped.scope = &scope;
	scoped.n_profiles = 1;
	scoped.profiles = (ProtobufCBinaryData[]){ bytes_of(&encoder->samples) };
	owned.resource = &resource;
	owned.n_scopes = 1;
	owned.scopes = (Otlp__ScopeProfiles *[]){ &scoped };
	request.n_resources = 1;
	request.resources = (Otlp__ResourceProfiles *[]){ &owned };
	request.dictionary = bytes_of(&encoder->dictionary);
	put(encoder, &encoder->request, &request.base);
}

bool push_encode_otlp(const struct push_part *part, struct push_body *body)
{
	AUTO_FREE uint32_t *frames = malloc(METRIC_FRAME_LIMIT * sizeof(*frames));
	struct encoder encoder = { .profile = part->profile };
	bool done;

	if (!frames)
		return false;
	put_empty_entries(&encoder);
	put_header(&encoder, part);
	for (size_t i = 0; i < part->stack_count; i++)
		put_sample(&encoder, &part->stacks[i], frames);
	put_request(&encoder, part);
	done = !encoder.out_of_memory &&
	       push_compress(encoder.request.bytes.items, encoder.request.bytes.count, body);
	free(encoder.dictionary.bytes.items);
	free(encoder.samples.bytes.items);
	free(encoder.request.bytes.items);
	interner_clear(&encoder.texts);
	interner_clear(&encoder.attributes);
	interner_clear(&encoder.mappings);
	interner_clear(&encoder.functions);
	interner_clear(&encoder.locations);
	interner_clear(&encoder.stacks);
	return done;
}

bool push_otlp_rejected(const void *bytes, size_t size, char *why, size_t why_size)
{
	Otlp__Response *response = otlp__response__unpack(NULL, size, bytes);
	bool rejected = response && response->partial_success &&
			response->partial_success->rejected_profiles > 0;

	if (rejected)
		snprintf(why, why_size, "%s", response->partial_success->message);
	if (response)
		otlp__response__free_unpacked(response, NULL);
	return rejected;
}
