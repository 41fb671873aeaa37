/*
 * Line tables in a compact form. libdw keeps 64 bytes for each row until its handle is closed,
 * which is 80 MB for CPython, so they are read through a handle that is thrown away now and then.
 */
#pragma once

#include "base/interner.h"
#include "binary/ranges.h"

#include <elfutils/libdw.h>

/* Serves one file. A zeroed one is ready. */
struct line_reader {
	Dwarf *scratch;
	size_t rows; /* that it holds */
	struct interner paths;
};

/* A unit's. A zeroed one is empty. */
struct line_table {
	struct ranges rows;    /* `value` is a line, and `size` a file's number */
	ARRAY(uint32_t) files; /* in the reader's paths; 0 if it has none */
};

void line_reader_clear(struct line_reader *reader);

/* Returns the bytes that the table takes. It stays empty if it cannot be read. */
size_t line_table_read(struct line_table *table, struct line_reader *reader, Dwarf_Die *unit);
void line_table_clear(struct line_table *table);

/* NULL if there is no such file. */
const char *line_table_file(const struct line_table *table, const struct line_reader *reader,
			    uint64_t number);

/* False if no row covers the address. */
bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
		     uint32_t *line);
