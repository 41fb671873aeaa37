/*
 * A compilation unit's line table. libdw needs 140 bytes a row to read one, which is 90 MB for
 * CPython, so it reads only the names of the files, and the rows are decoded here.
 */
#pragma once

#include "binary/ranges.h"

#include <elfutils/libdw.h>

/* A zeroed one is empty. */
struct line_table {
	struct ranges rows; /* `value` is a line, and `size` a file's number */
	Dwarf_Files *files;
	size_t file_count;
	uint8_t *header; /* libdw's names may point into it */
	size_t header_size;
};

/* The most memory that reading it can take. `section` is .debug_line, and may be NULL. */
uint64_t line_table_cost(Dwarf_Die *unit, const Elf_Data *section);

/* Returns the bytes that the table takes. It stays empty if it cannot be read. */
size_t line_table_read(struct line_table *table, Dwarf_Die *unit, Elf_Data *section);
void line_table_clear(struct line_table *table);

/* NULL if there is no such file. */
const char *line_table_file(const struct line_table *table, uint64_t number);

/* False if no row covers the address. */
bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
		     uint32_t *line);
