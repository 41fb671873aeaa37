/*
 * The executable mappings of one process. Events are applied in order of time, so it holds them as
 * they were at the event in hand. A zeroed one is empty.
 */
#pragma once

#include "process/mapped_file.h"

struct mapping {
	uint64_t start, end, offset;
	struct mapped_file *file;	   /* NULL for anonymous memory */
	uint64_t listed_start, listed_end; /* its bounds when the kernel last gave them */
	bool unmapped; /* found to be gone, but events from before then may be on their way */
};

struct address_space {
	ARRAY(struct mapping) mappings; /* sorted, and none overlaps another */
	uint64_t stamp; /* the owner's, to know it again by; every change sets it to 0 */
};

/* `child` is empty. */
int address_space_fork(const struct address_space *parent, struct address_space *child);
void address_space_clear(struct address_space *space);

/* Ends what `mapping` overlaps, since the kernel announces no unmapping. Adds a user to its file.
 */
int address_space_map(struct address_space *space, const struct mapping *mapping);

/* The first mapping that ends after `address`, or NULL. Valid until the space next changes. */
struct mapping *address_space_next(const struct address_space *space, uint64_t address);

static inline struct mapping *address_space_find(const struct address_space *space,
						 uint64_t address)
{
	struct mapping *mapping = address_space_next(space, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

void address_space_drop_unmapped(struct address_space *space);
