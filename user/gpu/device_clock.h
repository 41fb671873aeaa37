/*
 * Puts a back end's times on the kernel's monotonic clock. The back end's clock may drift and be
 * stepped, and the process may be in a time namespace. A zeroed clock knows nothing yet.
 */
#pragma once

#include "bpf/batch.h"

#include <stdbool.h>

#define DEVICE_CLOCK_READINGS 64

struct clock_reading {
	uint64_t device_ns, host_ns; /* the second is on the process's CLOCK_MONOTONIC */
};

struct device_clock {
	struct clock_reading readings[DEVICE_CLOCK_READINGS]; /* newest first */
	unsigned count;
	int64_t least_lag_ns; /* of the kernel's stamps behind the process's own times */
	uint64_t now_ns;      /* the latest stamp */
};

/* Learns from a batch that the kernel stamped with `time_ns`. */
void device_clock_update(struct device_clock *clock, const struct batch_header *header,
			 uint64_t time_ns);

/* False, with `*time_ns` untouched, for a time that cannot be: zero, ancient or in the future. */
bool device_clock_convert(const struct device_clock *clock, uint64_t device_ns, uint64_t *time_ns);
