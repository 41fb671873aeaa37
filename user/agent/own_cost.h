/* What the agent's processes cost, together. */
#pragma once

#include <stdint.h>

struct own_cost {
	uint64_t cpu_ns; /* with those that have ended */
	uint64_t anonymous_bytes;
};

/* Sums a process and its descendants. */
struct own_cost own_cost_measure(uint32_t pid);
