/* Spans of addresses, each with a number, for finding the one that holds an address. */
#pragma once

#include "base/array.h"

#include <stdint.h>

struct range {
	uint64_t start;
	uint32_t size, value;
};

struct ranges {
	ARRAY(struct range) list;
};

bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint32_t value);

/* Sorts by start, keeping the order of equal ones. False if memory runs out. */
bool ranges_sort(struct ranges *ranges);

/* The last range that starts at or before `address`, however short it is; or NULL. */
const struct range *ranges_before(const struct ranges *ranges, uint64_t address);

void ranges_clear(struct ranges *ranges);
