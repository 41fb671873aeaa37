#include "process/address_space.h"

#include "base/common.h"

static void hold(const struct mapping *mapping)
{
	if (mapping->file)
		mapping->file->users++;
}

int address_space_fork(const struct address_space *parent, struct address_space *child)
{
	if (!array_reserve(&child->mappings, parent->mappings.count))
		return -ENOMEM;
	child->stamp = 0;
	for (size_t i = 0; i < parent->mappings.count; i++) {
		child->mappings.items[child->mappings.count++] = parent->mappings.items[i];
		hold(&parent->mappings.items[i]);
	}
	return 0;
}

void address_space_clear(struct address_space *space)
{
	for (size_t i = 0; i < space->mappings.count; i++)
		mapped_file_release(space->mappings.items[i].file);
	free(space->mappings.items);
	*space = (struct address_space){ 0 };
}

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
	size_t first = 0;

	/* In this form it compiles without branches, which unwinding would mispredict. */
	for (size_t count = space->mappings.count; count; count /= 2)
		first += space->mappings.items[first + count / 2].end <= address ? (count + 1) / 2
										 : 0;
	return first;
}

struct mapping *address_space_next(const struct address_space *space, uint64_t address)
{
	size_t index = first_ending_after(space, address);

	return index < space->mappings.count ? &space->mappings.items[index] : NULL;
}

/* A JIT announces its memory a page at a time, so anonymous neighbours become one mapping. */
static struct mapping with_neighbours(const struct address_space *space, struct mapping mapping)
{
	const struct mapping *before = address_space_find(space, mapping.start - 1);
	const struct mapping *after = address_space_find(space, mapping.end);

	if (!mapping.file && before && !before->file)
		mapping.start = before->start;
	if (!mapping.file && after && !after->file)
		mapping.end = after->end;
	return mapping;
}

int address_space_map(struct address_space *space, const struct mapping *mapping)
{
	struct mapping added = with_neighbours(space, *mapping), pieces[3], *items;
	size_t first = first_ending_after(space, added.start), end = first, count = 0;

	if (added.start >= added.end)
		return -EINVAL;
	if (!array_reserve(&space->mappings, 2))
		return -ENOMEM;
	items = space->mappings.items;
	while (end < space->mappings.count && items[end].start < added.end)
		end++;

	if (first < end && items[first].start < added.start) {
		pieces[count] = items[first];
		pieces[count++].end = added.start;
	}
	pieces[count++] = added;
	if (first < end && items[end - 1].end > added.end) {
		pieces[count] = items[end - 1];
		pieces[count].offset += added.end - pieces[count].start;
		pieces[count++].start = added.end;
	}

	for (size_t i = 0; i < count; i++)
		hold(&pieces[i]);
	for (size_t i = first; i < end; i++)
		mapped_file_release(items[i].file);
	memmove(&items[first + count], &items[end], (space->mappings.count - end) * sizeof(*items));
	memcpy(&items[first], pieces, count * sizeof(*items));
	space->mappings.count += count - (end - first);
	space->stamp = 0;
	return 0;
}

void address_space_drop_unmapped(struct address_space *space)
{
	size_t kept = 0;

	for (size_t i = 0; i < space->mappings.count; i++) {
		if (space->mappings.items[i].unmapped)
			mapped_file_release(space->mappings.items[i].file);
		else
			space->mappings.items[kept++] = space->mappings.items[i];
	}
	if (kept < space->mappings.count)
		space->stamp = 0;
	space->mappings.count = kept;
}
