/* Growable arrays. A zeroed one is empty; release it with free(array.items). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type)                                                                                \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

/* Makes room for `more` further items. False, with the array untouched, if memory runs out. */
#define array_reserve(array, more)                                                                 \
	((size_t)(more) <= (array)->capacity - (array)->count ||                                   \
	 array_grow(&(array)->items, &(array)->capacity, (array)->count, (more),                   \
		    sizeof(*(array)->items)))

/* Appends an item. False if memory runs out. */
#define array_push(array, ...)                                                                     \
	(array_reserve(array, 1) ? ((array)->items[(array)->count++] = (__VA_ARGS__), true) : false)

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t more, size_t item_size);
