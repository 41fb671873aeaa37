#include "base/arena.h"

#include "base/common.h"

enum {
	SMALLEST_BLOCK = 1024,
	LARGEST_BLOCK = 256 * 1024
};

struct arena_block {
	struct arena_block *previous;
	char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = roundup(size, 8);
	if (!arena->blocks || size > arena->size - arena->used) {
		size_t usual = MIN(MAX(arena->size * 2, SMALLEST_BLOCK), LARGEST_BLOCK);
		struct arena_block *block = malloc(sizeof(*block) + MAX(size, usual));

		if (!block)
			return NULL;
		block->previous = arena->blocks;
		*arena = (struct arena){ .blocks = block, .size = MAX(size, usual) };
	}
	arena->used += size;
	return arena->blocks->bytes + arena->used - size;
}

char *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
	char *copy = arena_alloc(arena, size + 1);

	if (!copy)
		return NULL;
	if (size)
		memcpy(copy, bytes, size);
	copy[size] = '\0';
	return copy;
}

void arena_clear(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->previous;
		free(block);
	}
	*arena = (struct arena){ 0 };
}
