/* Merges the rings and the side bands into one stream, in order of time. */
#pragma once

#include "capture/cpu.h"
#include "capture/ring.h"

struct merge_entry {
	uint64_t time_ns;
	size_t source; /* a ring's index, or the number of rings plus a CPU's */
};

struct merge {
	struct ring *rings;
	size_t ring_count;
	struct cpu *cpus;
	size_t cpu_count;
	struct merge_entry *heap; /* has room for every source */
	size_t heap_count;
};

/*
 * Delivers what happened up to `watermark_ns`, which is in the past. False if it had to stop short
 * at a record that is still being written.
 */
bool merge_deliver(struct merge *merge, uint64_t watermark_ns,
		   const struct capture_handler *handler);
