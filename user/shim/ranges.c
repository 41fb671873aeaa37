#include "shim/ranges.h"

static bool add(struct ranges *ranges, const void *domain, int cell, const char *prefix,
		const char *name)
{
	size_t prefix_length = prefix ? strnlen(prefix, RANGES_NAME_MOST / 2) : 0;
	size_t length = strnlen(name, RANGES_NAME_MOST - prefix_length);
	size_t size = prefix_length + (prefix != NULL) + length + 1;
	char *end = ranges->text + ranges->text_size;

	if (ranges->count == BATCH_RANGES_MOST || size > RANGES_TEXT_SIZE - ranges->text_size)
		return false;
	if (prefix) {
		end = mempcpy(end, prefix, prefix_length);
		*end++ = ':';
	}
	*(char *)mempcpy(end, name, length) = '\0';
	ranges->open[ranges->count++] = (struct range){ domain, size, cell };
	ranges->text_size += size;
	ranges->changed = true;
	return true;
}

static void remove_at(struct ranges *ranges, uint32_t index)
{
	size_t size = ranges->open[index].size, after = 0;

	for (uint32_t i = index + 1; i < ranges->count; i++) {
		after += ranges->open[i].size;
		ranges->open[i - 1] = ranges->open[i];
	}
	ranges->count--;
	ranges->text_size -= size;
	if (after) {
		char *hole = ranges->text + ranges->text_size - after;

		memmove(hole, hole + size, after);
	}
	ranges->changed = true;
}

static bool is_pushed_in(const struct range *range, const void *domain)
{
	return range->cell < 0 && range->domain == domain;
}

static int count_pushed(const struct ranges *ranges, const void *domain)
{
	uint32_t count = ranges->excess;

	for (uint32_t i = 0; i < ranges->count; i++)
		count += is_pushed_in(&ranges->open[i], domain);
	return count;
}

void ranges_sweep(struct ranges *ranges)
{
	if (!peek(ranges->some_ended) || !atomic_exchange(&ranges->some_ended, false))
		return;
	for (uint32_t i = ranges->count; i-- > 0;)
		if (ranges->open[i].cell >= 0 && !ranges->cells[ranges->open[i].cell])
			remove_at(ranges, i);
}

int ranges_push(struct ranges *ranges, const void *domain, const char *prefix, const char *name)
{
	int level = count_pushed(ranges, domain);

	ranges_sweep(ranges);
	if (ranges->excess || !add(ranges, domain, -1, prefix, name))
		ranges->excess++;
	return level;
}

int ranges_pop(struct ranges *ranges, const void *domain)
{
	int level = count_pushed(ranges, domain) - 1;

	if (ranges->excess) {
		ranges->excess--;
		return level;
	}
	for (uint32_t i = ranges->count; i-- > 0;)
		if (is_pushed_in(&ranges->open[i], domain)) {
			remove_at(ranges, i);
			break;
		}
	return level;
}

uint64_t ranges_start(struct ranges *ranges, const char *prefix, const char *name)
{
	uint64_t used = 0;
	int cell;

	ranges_sweep(ranges);
	/* A cell that reads 0 may belong to a range that has ended and is not yet swept. */
	for (uint32_t i = 0; i < ranges->count; i++)
		if (ranges->open[i].cell >= 0)
			used |= UINT64_C(1) << ranges->open[i].cell;
	cell = __builtin_ffsll(~used) - 1;
	if (cell < 0 || !add(ranges, NULL, cell, prefix, name))
		return 0;
	ranges->serial = ranges->serial + 1 ?: 1;
	ranges->cells[cell] = ranges->serial;
	return (uint64_t)cell << 32 | ranges->serial;
}

void ranges_end(struct ranges *ranges, uint64_t ticket)
{
	uint32_t serial = ticket;

	if (atomic_compare_exchange_strong(&ranges->cells[(ticket >> 32) % BATCH_RANGES_MOST],
					   &serial, 0))
		ranges->some_ended = true;
}

void ranges_clear(struct ranges *ranges)
{
	ranges->count = ranges->text_size = ranges->excess = 0;
	ranges->changed = false;
}
