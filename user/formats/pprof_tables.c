#include "formats/pprof_tables.h"

#include "base/common.h"

void pprof_tables_clear(struct pprof_tables *tables)
{
	interner_clear(&tables->texts);
	interner_clear(&tables->mappings);
	interner_clear(&tables->functions);
	interner_clear(&tables->locations);
	hash_map_clear(&tables->plain_locations);
	free(tables->packed.items);
}

void pprof_put(struct pprof_tables *tables, const Pprof__Profile *part)
{
	if (array_reserve(&tables->packed, pprof__profile__get_packed_size(part) + 1))
		fwrite(tables->packed.items, 1, pprof__profile__pack(part, tables->packed.items),
		       tables->out);
	else
		tables->out_of_memory = true;
}

static uint32_t number(struct pprof_tables *tables, struct interner *interner, const void *key,
		       size_t size, bool *added)
{
	uint32_t id;

	*added = false;
	id = interner_add(interner, key, size, added);
	tables->out_of_memory |= !id;
	return id;
}

static int64_t add_text(struct pprof_tables *tables, const char *text)
{
	ProtobufCBinaryData bytes = { strlen(text), (uint8_t *)text };
	Pprof__Profile part = PPROF__PROFILE__INIT;
	bool added;
	int64_t id = number(tables, &tables->texts, text, bytes.len, &added);

	part.n_strings = 1;
	part.strings = &bytes;
	if (added)
		pprof_put(tables, &part);
	return id - 1;
}

int64_t pprof_text(struct pprof_tables *tables, const char *text)
{
	if (!tables->texts.entries.count)
		add_text(tables, "");
	return text ? add_text(tables, text) : 0;
}

uint64_t pprof_mapping(struct pprof_tables *tables, uint32_t frame_id)
{
	/* pprof knows no kinds of frame, but shows and filters by mapping. */
	static const char *const kinds[] = {
		[FRAME_KERNEL] = "[kernel]", [FRAME_JIT] = "[jit]",    [FRAME_PYTHON] = "[python]",
		[FRAME_DEVICE] = "[gpu]",    [FRAME_RANGE] = "[nvtx]",
	};
	const struct profile_frame *frame = &tables->profile->frames.items[frame_id];
	const struct profile_module *module = &tables->profile->modules.items[frame->module];
	const char *path = *module->path ? module->path : kinds[frame->kind] ?: "[unknown]";
	const int64_t key[] = { pprof_text(tables, path), pprof_text(tables, module->build_id) };
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;
	bool added;

	mapping.id = number(tables, &tables->mappings, key, sizeof(key), &added);
	mapping.path_text = key[0];
	mapping.build_id_text = key[1];
	/* There are no addresses, so no reader should look for the file to learn more. */
	mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlines = true;
	part.n_mappings = 1;
	part.mappings = (Pprof__Mapping *[]){ &mapping };
	if (added)
		pprof_put(tables, &part);
	return mapping.id;
}

static uint64_t add_function(struct pprof_tables *tables, const struct profile_frame *frame)
{
	/* pprof sums by name, and Python has a `forward` or an `__init__` in every file. */
	AUTO_FREE char *name = profile_frame_text(frame, false);
	const int64_t key[] = { pprof_text(tables, name), pprof_text(tables, frame->file) };
	Pprof__Function function = PPROF__FUNCTION__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;
	bool added;

	tables->out_of_memory |= !name;
	function.id = number(tables, &tables->functions, key, sizeof(key), &added);
	/* Given an equal system name, pprof would cut the name's brackets and templates out. */
	function.name_text = key[0];
	function.file_text = key[1];
	part.n_functions = 1;
	part.functions = (Pprof__Function *[]){ &function };
	if (added)
		pprof_put(tables, &part);
	return function.id;
}

static void put_location(struct pprof_tables *tables, uint64_t id, const uint32_t *frames,
			 size_t count)
{
	AUTO_FREE Pprof__Line *lines = calloc(count, sizeof(*lines));
	AUTO_FREE Pprof__Line **pointers = calloc(count, sizeof(Pprof__Line *));
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;

	if (!lines || !pointers) {
		tables->out_of_memory = true;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		const struct profile_frame *frame = &tables->profile->frames.items[frames[i]];

		pprof__line__init(&lines[i]);
		lines[i].function_id = add_function(tables, frame);
		lines[i].line = frame->line;
		pointers[count - 1 - i] = &lines[i];
	}
	location.id = id;
	location.mapping_id = pprof_mapping(tables, frames[0]);
	location.n_lines = count;
	location.lines = pointers;
	part.n_locations = 1;
	part.locations = (Pprof__Location *[]){ &location };
	pprof_put(tables, &part);
}

uint64_t pprof_location(struct pprof_tables *tables, const uint32_t *frames, size_t count)
{
	uint64_t id = count == 1 ? hash_map_get(&tables->plain_locations, *frames) : 0;
	bool added;

	if (id)
		return id;
	id = number(tables, &tables->locations, frames, count * sizeof(*frames), &added);
	if (added)
		put_location(tables, id, frames, count);
	if (id && count == 1)
		tables->out_of_memory |= !hash_map_put(&tables->plain_locations, *frames, id);
	return id;
}
