#include "base/radix_sort.h"

#include "base/common.h"

enum {
	DIGIT_BITS = 11,
	DIGITS = 1 << DIGIT_BITS
};

struct layout {
	size_t count, size, key_offset, key_size;
	uint64_t least; /* key, which is taken off them all */
};

static uint64_t key_at(const struct layout *layout, const char *items, size_t index)
{
	const void *key = items + index * layout->size + layout->key_offset;

	if (layout->key_size == sizeof(uint32_t))
		return *(const uint32_t *)key - layout->least;
	return *(const uint64_t *)key - layout->least;
}

static void sort_by_digit(const struct layout *layout, const char *from, char *to, unsigned shift)
{
	size_t places[DIGITS + 1] = { 0 };

	for (size_t i = 0; i < layout->count; i++)
		places[(key_at(layout, from, i) >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		places[digit] += places[digit - 1];
	for (size_t i = 0; i < layout->count; i++)
		memcpy(to + places[(key_at(layout, from, i) >> shift) % DIGITS]++ * layout->size,
		       from + i * layout->size, layout->size);
}

bool radix_sort_at(void *items, size_t count, size_t size, size_t key_offset, size_t key_size)
{
	struct layout layout = { count, size, key_offset, key_size, 0 };
	uint64_t least = UINT64_MAX, most = 0;
	AUTO_FREE char *spare = NULL;
	bool in_order = true, in_spare = false;

	for (size_t i = 0; i < count; i++) {
		uint64_t key = key_at(&layout, items, i);

		in_order &= key >= most;
		least = MIN(least, key);
		most = MAX(most, key);
	}
	if (in_order)
		return true;
	spare = calloc(count, size);
	if (!spare)
		return false;
	layout.least = least;
	for (unsigned shift = 0; shift < 64 && (most - least) >> shift; shift += DIGIT_BITS) {
		sort_by_digit(&layout, in_spare ? spare : items, in_spare ? items : spare, shift);
		in_spare = !in_spare;
	}
	if (in_spare)
		memcpy(items, spare, count * size);
	return true;
}
