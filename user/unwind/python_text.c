#include "unwind/python_text.h"

#include "base/common.h"

enum {
	CODE_UNIT = 2,
	NO_LINE_3_10 = -128,

	/* The forms of an entry from 3.11. Those below these keep the line, and have one more byte.
	 */
	FORM_ONE_LINE = 10, /* up to 12: the form gives the step, and two bytes the columns */
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	ENTRY_START = 0x80,
};

static char *put_character(char *out, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned trailing;

	/* Python keeps the bytes of a file name that it could not decode as lone surrogates. */
	if (code >= 0xdc80 && code <= 0xdcff) {
		*out++ = (char)code;
		return out;
	}
	if (!code || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		code = '?';
	trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	*out++ = (char)(leads[trailing] | code >> 6 * trailing);
	while (trailing--)
		*out++ = (char)(0x80 | (code >> 6 * trailing & 0x3f));
	return out;
}

char *python_text_decode(const void *bytes, size_t size, unsigned width)
{
	char *text = width == 1 || width == 2 || width == 4 ? malloc(2 * size + 1) : NULL;
	char *out = text;

	if (!text)
		return NULL;
	for (size_t i = 0; i + width <= size; i += width) {
		uint32_t code = 0;

		memcpy(&code, (const char *)bytes + i, width);
		out = put_character(out, code);
	}
	*out = '\0';
	return text;
}

static bool add(struct python_lines *lines, uint32_t end, uint32_t line)
{
	size_t count = lines->list.count;

	if (!count || lines->list.items[count - 1].line != line)
		return array_push(&lines->list, (struct python_line){ end, line });
	lines->list.items[count - 1].end = end;
	return true;
}

/* Pairs of steps, in bytecode and in lines. In 3.9 the line changes after the step, then before. */
static bool decode_pairs(struct python_lines *lines, bool after, const uint8_t *table, size_t size)
{
	uint32_t end = 0, line = lines->first_line;

	for (size_t i = 0; i + 1 < size; i += 2) {
		int step = table[i + 1] < 128 ? table[i + 1] : table[i + 1] - 256;

		if (!after && step != NO_LINE_3_10)
			line += step;
		end += table[i];
		if (table[i] && !add(lines, end, line))
			return false;
		if (after)
			line += step;
	}
	return !after || add(lines, UINT32_MAX, line);
}

/* Six bits a byte, the lowest first, with the sign in the lowest bit of all. */
static uint32_t read_signed(const uint8_t *bytes, size_t size)
{
	uint32_t number = 0;

	for (size_t i = 0; i < size && 6 * i < 32; i++) {
		number |= (uint32_t)(bytes[i] & 0x3f) << 6 * i;
		if (!(bytes[i] & 0x40))
			break;
	}
	return number & 1 ? -(number >> 1) : number >> 1;
}

static bool decode_locations(struct python_lines *lines, const uint8_t *table, size_t size)
{
	uint32_t end = 0, line = lines->first_line;

	for (size_t i = 0; i < size; i++) {
		unsigned form = table[i] >> 3 & 0xf;

		if (!(table[i] & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_signed(table + i + 1, size - i - 1);
		else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_ONE_LINE;
		end += ((table[i] & 7) + 1) * CODE_UNIT;
		if (!add(lines, end, line))
			return false;
	}
	return true;
}

bool python_lines_decode(struct python_lines *lines, unsigned minor, const uint8_t *table,
			 size_t size)
{
	return minor >= 11 ? decode_locations(lines, table, size)
			   : decode_pairs(lines, minor == 9, table, size);
}

uint32_t python_lines_find(const struct python_lines *lines, int32_t instruction)
{
	size_t low = 0, high = lines->list.count;

	if (instruction < 0)
		return lines->first_line;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (lines->list.items[middle].end <= (uint32_t)instruction)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == lines->list.count)
		return 0;
	/* A module's first instruction is on line 0. */
	return lines->list.items[low].line ? lines->list.items[low].line : lines->first_line;
}
