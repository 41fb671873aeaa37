/* The figures that sum a profile up. */
#pragma once

#include "base/error.h"
#include "profile/waits.h"

struct device_totals {
	const struct profile_device *device;
	uint64_t operations, total_ns;
	uint64_t busy_ns; /* work that overlaps counts once */
};

/* The device work of one name: a kernel, or a kind of copy or memset. */
struct kernel_totals {
	const char *name;
	enum operation_kind kind;
	uint64_t count, total_ns, longest_ns, bytes;
};

struct totals {
	uint64_t start_ns;
	uint64_t duration_ns; /* without the gaps between recordings */
	bool complete, damaged, mixed_rates;
	uint64_t samples, whole_stacks, cpu_ns, processes, threads;
	struct wait_totals waits;

	uint64_t operations, launches, launch_stacks;
	uint64_t gpu_ns, estimated_ns, unattributed_ns;
	ARRAY(struct device_totals) devices;
	ARRAY(struct kernel_totals) kernels; /* the most time first */
};

/* `totals` points into `profile`. Clear it even after a failure. */
int totals_compute(const struct profile *profile, struct totals *totals, struct error *error);
void totals_clear(struct totals *totals);

/* Gives each part of profile_span in which no recording ran, in order. False if memory runs out. */
bool totals_each_gap(const struct profile *profile,
		     void (*take)(void *context, uint64_t start_ns, uint64_t end_ns),
		     void *context);
