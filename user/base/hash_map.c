#include "base/hash_map.h"

#include "base/common.h"

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t salt)
{
	const char *next = bytes;
	uint64_t hash = hash_mix(size, salt), word;

	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = hash_mix(hash ^ word, salt);
	}
	word = 0;
	if (size)
		memcpy(&word, next, size);
	return hash_mix(hash ^ word, salt);
}

/* The salt is the table's own address, which the kernel randomises. */
static size_t home(const struct hash_map *map, uint64_t key)
{
	return hash_mix(hash_mix(key, (uintptr_t)map->slots), 0) & (map->capacity - 1);
}

static struct hash_slot *probe(const struct hash_map *map, uint64_t key)
{
	size_t index = home(map, key);

	while (map->slots[index].value && map->slots[index].key != key)
		index = (index + 1) & (map->capacity - 1);
	return &map->slots[index];
}

uint64_t hash_map_get(const struct hash_map *map, uint64_t key)
{
	return map->count ? probe(map, key)->value : 0;
}

void *hash_map_get_pointer(const struct hash_map *map, uint64_t key)
{
	return map->count ? probe(map, key)->pointer : NULL;
}

static bool grow(struct hash_map *map)
{
	struct hash_map grown = { .count = map->count, .capacity = MAX(map->capacity * 2, 8) };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	hash_map_for_each(map, slot)
		*probe(&grown, slot->key) = *slot;
	free(map->slots);
	*map = grown;
	return true;
}

bool hash_map_put(struct hash_map *map, uint64_t key, uint64_t value)
{
	struct hash_slot *slot;

	if (map->count >= map->capacity / 4 * 3 && !hash_map_get(map, key) && !grow(map))
		return false;
	slot = probe(map, key);
	map->count += !slot->value;
	*slot = (struct hash_slot){ .key = key, .value = value };
	return true;
}

bool hash_map_put_pointer(struct hash_map *map, uint64_t key, void *pointer)
{
	return hash_map_put(map, key, (uintptr_t)pointer);
}

void hash_map_remove(struct hash_map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, hole;

	if (!hash_map_get(map, key))
		return;
	/* Pull later members of the run back, so that no tombstones pile up. */
	hole = probe(map, key) - map->slots;
	for (size_t next = (hole + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
		if (((next - home(map, map->slots[next].key)) & mask) >= ((next - hole) & mask)) {
			map->slots[hole] = map->slots[next];
			hole = next;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}

struct hash_slot *hash_map_next(const struct hash_map *map, struct hash_slot *previous)
{
	for (size_t index = previous ? previous - map->slots + 1 : 0; index < map->capacity;
	     index++)
		if (map->slots[index].value)
			return &map->slots[index];
	return NULL;
}

void hash_map_clear(struct hash_map *map)
{
	free(map->slots);
	*map = (struct hash_map){ 0 };
}
