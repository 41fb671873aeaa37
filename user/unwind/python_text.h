/* Decodes what a code object holds: its strings, and the table that gives each instruction's line.
 */
#pragma once

#include "base/array.h"

#include <stdint.h>

/* Returns UTF-8 for the caller to free, or NULL. `width` is the size of a character: 1, 2 or 4. */
char *python_text_decode(const void *bytes, size_t size, unsigned width);

struct python_line {
	uint32_t end; /* it holds for the bytecode before this offset, and after the entry before */
	uint32_t line;
};

struct python_lines {
	uint32_t first_line;
	ARRAY(struct python_line) list;
};

/* `lines` is zeroed but for `first_line`. False if memory runs out. */
bool python_lines_decode(struct python_lines *lines, unsigned minor, const uint8_t *table,
			 size_t size);

/* 0 past the end of the table. An instruction that has no line of its own takes the one before. */
uint32_t python_lines_find(const struct python_lines *lines, int32_t instruction);
