#include "base/interner.h"

#include "base/common.h"

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size, bool *added)
{
	/* A function's address is a salt that the kernel randomises and that never moves. */
	uint64_t key = hash_bytes(bytes, size, (uintptr_t)interner_add);
	struct interned entry = { .size = size };
	uint32_t id;

	if (added)
		*added = false;
	for (; (id = hash_map_get(&interner->ids, key)); key++) {
		const struct interned *known = &interner->entries.items[id - 1];

		if (known->size == size && (!size || memcmp(known->bytes, bytes, size) == 0))
			return id;
	}
	id = interner->entries.count + 1;
	entry.bytes = arena_copy(&interner->arena, bytes, size);
	if (!id || !entry.bytes || !array_reserve(&interner->entries, 1) ||
	    !hash_map_put(&interner->ids, key, id))
		return 0;
	interner->entries.items[interner->entries.count++] = entry;
	if (added)
		*added = true;
	return id;
}

uint32_t interner_add_text(struct interner *interner, const char *text, bool *added)
{
	return interner_add(interner, text, strlen(text), added);
}

void interner_clear(struct interner *interner)
{
	hash_map_clear(&interner->ids);
	free(interner->entries.items);
	arena_clear(&interner->arena);
	*interner = (struct interner){ 0 };
}
