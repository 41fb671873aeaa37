/*
 * Finds lines and inlined calls in DWARF. Each compilation unit is read once, when an address in it
 * is first prepared; finding is quick after that. Call everything inside a guard.
 */
#pragma once

#include "binary/source.h"

#include <elfutils/libdw.h>

struct dwarf_index;

/* NULL if no unit has code, or memory runs out. */
struct dwarf_index *dwarf_index_new(Dwarf *dwarf, Elf_Data *line_tables);
void dwarf_index_free(struct dwarf_index *index);

bool dwarf_index_is_prepared(const struct dwarf_index *index, uint64_t address);

/*
 * Takes time in proportion to the unit's size, and adds the bytes that it keeps to `taken`. False
 * if the unit might need more than `room`: it then counts as prepared, and describes nothing.
 */
bool dwarf_index_prepare(struct dwarf_index *index, uint64_t address, uint64_t room,
			 uint64_t *taken);

/* Fills an empty `source`. It stays empty if the address is not described, or not prepared. */
void dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source *source);
