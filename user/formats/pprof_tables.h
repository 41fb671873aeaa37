/*
 * The tables that a pprof file's samples refer to. Protocol Buffers merge messages that follow one
 * another, so each entry is written as a profile of its own when it is first used, and none is
 * held.
 */
#pragma once

#include "profile/profile.h"

#include <pprof.pb-c.h>
#include <stdio.h>

/* Start with `profile` and `out` set, and the rest zeroed. */
struct pprof_tables {
	const struct profile *profile;
	FILE *out;
	bool out_of_memory;

	struct interner texts, mappings, functions, locations;
	struct hash_map plain_locations; /* by frame: of those with nothing inlined */
	ARRAY(uint8_t) packed;
};

void pprof_tables_clear(struct pprof_tables *tables);
void pprof_put(struct pprof_tables *tables, const Pprof__Profile *part);

int64_t pprof_text(struct pprof_tables *tables, const char *text);

/* The first mapping that is asked for counts as the main program. */
uint64_t pprof_mapping(struct pprof_tables *tables, uint32_t frame);

/* `frames` is a function, and then those inlined into it, outermost first. */
uint64_t pprof_location(struct pprof_tables *tables, const uint32_t *frames, size_t count);
