/*
 * A hash table from 64-bit keys to non-zero 64-bit values or pointers. A zeroed one is empty.
 * Hashing is salted, because profiled programs choose many keys, so the order of a walk varies.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash_slot {
	uint64_t key;
	union {
		uint64_t value; /* 0 in a free slot */
		void *pointer;
	};
};

struct hash_map {
	struct hash_slot *slots;
	size_t count, capacity;
};

/* The map must not change during the walk. */
#define hash_map_for_each(map, slot)                                                               \
	for (struct hash_slot * (slot) = hash_map_next(map, NULL); (slot);                         \
	     (slot) = hash_map_next(map, slot))

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
	unsigned __int128 product =
		(unsigned __int128)(a ^ 0x9e3779b97f4a7c15u) * (b ^ 0xd6e8feb86659fd93u);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t salt);

/* Returns 0, or NULL, if the key is absent. */
uint64_t hash_map_get(const struct hash_map *map, uint64_t key);
void *hash_map_get_pointer(const struct hash_map *map, uint64_t key);

/* Adds or replaces. False if memory runs out; replacing never fails. */
bool hash_map_put(struct hash_map *map, uint64_t key, uint64_t value);
bool hash_map_put_pointer(struct hash_map *map, uint64_t key, void *pointer);

void hash_map_remove(struct hash_map *map, uint64_t key);
struct hash_slot *hash_map_next(const struct hash_map *map, struct hash_slot *previous);
void hash_map_clear(struct hash_map *map);
