#include "binary/ranges.h"

#include "base/common.h"

enum {
	DIGIT_BITS = 11,
	DIGITS = 1 << DIGIT_BITS
};

bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint32_t value)
{
	return array_push(&ranges->list, (struct range){ start, MIN(size, UINT32_MAX), value });
}

/* A radix sort: qsort takes ten times as long over a library with half a million symbols. */
bool ranges_sort(struct ranges *ranges)
{
	struct range *from = ranges->list.items, *to;
	size_t count = ranges->list.count;
	uint64_t varying = 0;

	if (!count)
		return true;
	to = reallocarray(NULL, count, sizeof(*to));
	if (!to)
		return false;
	for (size_t i = 0; i < count; i++)
		varying |= from[i].start ^ from[0].start;
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		size_t next[DIGITS + 1] = { 0 };
		struct range *sorted = to;

		if ((varying >> shift) % DIGITS == 0)
			continue;
		for (size_t i = 0; i < count; i++)
			next[(from[i].start >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
		to = from;
		from = sorted;
	}
	free(to);
	ranges->list.items = from;
	ranges->list.capacity = count;
	return true;
}

const struct range *ranges_before(const struct ranges *ranges, uint64_t address)
{
	size_t low = 0, high = ranges->list.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (ranges->list.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &ranges->list.items[low - 1] : NULL;
}

void ranges_clear(struct ranges *ranges)
{
	free(ranges->list.items);
	*ranges = (struct ranges){ 0 };
}
