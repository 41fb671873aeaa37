/* A stable sort by a number, in linear time, for the millions of events that qsort is slow on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `member` is a uint32_t or a uint64_t. False, with the items untouched, if memory runs out. */
#define radix_sort(items, count, member)                                                           \
	radix_sort_at(items, count, sizeof(*(items)), offsetof(__typeof__(*(items)), member),      \
		      sizeof((items)->member))

bool radix_sort_at(void *items, size_t count, size_t size, size_t key_offset, size_t key_size);
