/* Numbers distinct byte strings from 1, and keeps a copy of each. A zeroed interner is empty. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash_map.h"

struct interned {
	const char *bytes; /* aligned to 8 and followed by a NUL; never moves */
	size_t size;
};

struct interner {
	struct hash_map ids;
	ARRAY(struct interned) entries; /* ID n is entry n - 1 */
	struct arena arena;
};

/* Returns the ID, or 0 if memory runs out. `added`, if given, says whether the ID is new. */
uint32_t interner_add(struct interner *interner, const void *bytes, size_t size, bool *added);
uint32_t interner_add_text(struct interner *interner, const char *text, bool *added);

static inline const char *interner_get(const struct interner *interner, uint32_t id)
{
	return interner->entries.items[id - 1].bytes;
}

void interner_clear(struct interner *interner);
