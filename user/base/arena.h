/* Many small allocations that are freed together. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct arena {
	struct arena_block *blocks;
	size_t used, size; /* of the newest block */
};

/* Returns uninitialised memory aligned to 8 bytes, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);

/* Copies `size` bytes and puts a NUL after them. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);

void arena_clear(struct arena *arena);
