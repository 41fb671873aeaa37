/*
 * The input is a first line number, and then bytes that are read as the line table of each release
 * of Python, and as a string of each width.
 */
#include "base/common.h"
#include "unwind/python_text.h"

#include <assert.h>

/* The search must give each entry's line at both of its ends. */
static void check_lines(uint32_t first_line, unsigned minor, const uint8_t *table, size_t size)
{
	struct python_lines lines = { .first_line = first_line };
	uint32_t start = 0;

	assert(python_lines_decode(&lines, minor, table, size) && lines.list.count <= size + 1);
	assert(python_lines_find(&lines, -1) == first_line);
	for (size_t i = 0; i < lines.list.count; i++) {
		struct python_line entry = lines.list.items[i];
		uint32_t line = entry.line ?: first_line;

		assert(entry.end > start && python_lines_find(&lines, start) == line);
		assert(python_lines_find(&lines, MIN(entry.end - 1, INT32_MAX)) == line);
		start = entry.end;
	}
	assert(start > INT32_MAX || python_lines_find(&lines, start) == 0);
	free(lines.list.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	uint32_t first_line;

	if (size < sizeof(first_line))
		return 0;
	memcpy(&first_line, bytes, sizeof(first_line));
	bytes += sizeof(first_line);
	size -= sizeof(first_line);
	for (unsigned minor = 9; minor <= 11; minor++)
		check_lines(first_line, minor, bytes, size);
	for (unsigned width = 1; width <= 4; width++) {
		AUTO_FREE char *text = python_text_decode(bytes, size, width);

		/* No character is dropped, and none ends the text. */
		assert(width == 3 ? !text : strlen(text) >= size / width);
	}
	return 0;
}
