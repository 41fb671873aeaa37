/*
 * Reads a BPF ring buffer in place. libbpf's reader cannot look at a record without consuming it,
 * which merging several rings by time needs.
 */
#pragma once

#include "bpf/wire.h"

#include <stddef.h>
#include <stdint.h>

struct ring {
	uint64_t *consumer;
	const uint64_t *producer;
	const char *data;
	size_t size;
	uint64_t position, limit;
	uint32_t record_size; /* of the record that ring_peek returned */
};

int ring_open(struct ring *ring, int fd, size_t size);
void ring_close(struct ring *ring);

/* Sets the limit of a pass at what has been reserved so far. */
void ring_begin(struct ring *ring);

/* Returns 1 with the next record, 0 at the limit, or -EBUSY if that record is still being written.
 */
int ring_peek(struct ring *ring, const struct wire_header **record);
void ring_pop(struct ring *ring);
