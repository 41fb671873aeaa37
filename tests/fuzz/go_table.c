/* The input is an ELF file. Each address at the start of its Go code has whole frames, or none. */
#include "binary/go_table.h"
#include "binary/go_module.h"
#include "elf_input.h"

#include <assert.h>
#include <string.h>

static void check_address(const struct go_table *table, uint64_t address)
{
	struct source source;

	source.count = 0;
	assert(go_table_find(table, address, &source) == (source.count > 0));
	assert(source.count <= SOURCE_MOST_FRAMES);
	assert(!source.count || go_table_covers(table, address));
	for (size_t i = 0; i < source.count; i++) {
		const struct source_frame *frame = &source.frames[i];

		assert(*frame->name && strlen(frame->name) <= SOURCE_LONGEST_TEXT);
		assert((!frame->file || *frame->file) && frame->line <= INT32_MAX);
	}
	source_clear(&source);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct binary *binary = elf_input_open(bytes, size);
	struct go_table *table = go_table_new(binary);
	struct go_module module;

	if (table) {
		assert(go_module_find(binary, &module));
		for (int distance = -1; distance < 112; distance += 7)
			check_address(table, module.text + distance);
	}
	go_table_free(table);
	elf_input_close(binary);
	return 0;
}
