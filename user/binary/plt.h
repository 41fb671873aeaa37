/* Tells where the stubs of a procedure linkage table lead. No symbol covers them. */
#pragma once

#include "base/array.h"
#include "binary/ranges.h"

#include <gelf.h>

/* Neither is set for code that all stubs share. */
struct plt_target {
	const char *name;  /* in the mapped file */
	size_t most;	   /* bytes that may be read of it */
	uint64_t resolver; /* the address of an indirect function, which has no name here */
};

/* A zeroed one has not been read yet. */
struct plt {
	bool read, slots_read;
	struct ranges sections; /* a value is the section's index */
	struct ranges slots;	/* of the offset table; a value is an index into `targets` */
	ARRAY(struct plt_target) targets;
};

/* False if the address is in no such table. */
bool plt_find(struct plt *plt, Elf *elf, uint64_t address, struct plt_target *target);

void plt_clear(struct plt *plt);
