/*
 * The frames and devices that one process's batches name. The writer keeps each for good, so every
 * sort has an allowance: ranges that carry a step number cannot crowd out the kernels.
 */
#pragma once

#include "base/hash_map.h"
#include "bpf/batch.h"
#include "profile/writer.h"

#define NAMES_ALLOWANCE (8 << 20) /* bytes */
#define NAMES_TOO_MANY "[too many names]"

/* From a salted hash of the contents to the profile's ID. */
struct name_table {
	struct hash_map ids;
	size_t spent;
};

/* Starts as zeros, but for the writer. */
struct device_names {
	struct profile_writer *writer;
	struct name_table work, ranges, range_stacks;
	uint32_t devices[BATCH_DEVICES_MOST + 1]; /* the last stands for all higher numbers */
	bool described[BATCH_DEVICES_MOST + 1];
};

void names_clear(struct device_names *names);

/* The writer has turned to a new file, in which the allowances start afresh. */
void names_carry(struct device_names *names, const struct profile_writer *earlier);

/* Returns the frame for a kernel, demangled, or for a kind of copy. */
uint32_t names_work(struct device_names *names, const char *text);

/* Returns the stack for a record of ranges, or 0 if it has none. */
uint32_t names_ranges(struct device_names *names, const struct batch_text *ranges);

void names_describe_device(struct device_names *names, const struct batch_device *device);
bool names_know_device(const struct device_names *names, uint32_t number);

/* A device that was never described is taken to be this process's alone. */
uint32_t names_device(struct device_names *names, uint32_t number, uint32_t pid);
