/*
 * The table of functions, lines and inlined calls that Go's runtime needs, and so stripping leaves.
 * It reads the formats of Go 1.18 and later.
 */
#pragma once

#include "binary/binary.h"
#include "binary/source.h"

struct go_table;

/* NULL if the binary has no such table. It may search all of the binary's data. */
struct go_table *go_table_new(struct binary *binary);
void go_table_free(struct go_table *table);

/* Whether the address lies between the start of the first Go function and the end of the last. */
bool go_table_covers(const struct go_table *table, uint64_t address);

/* Fills an empty `source`. False, leaving it empty, if the address is in no Go function. */
bool go_table_find(const struct go_table *table, uint64_t address, struct source *source);
