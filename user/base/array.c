#include "base/array.h"

#include "base/common.h"

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t more, size_t item_size)
{
	void *items;
	size_t wanted;

	if (__builtin_add_overflow(count, more, &wanted))
		return false;
	wanted = MAX(wanted, MAX(*capacity * 2, 8));
	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, wanted, item_size);
	if (!items)
		return false;
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = wanted;
	return true;
}
