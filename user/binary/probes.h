/* The USDT probes that a binary declares. */
#pragma once

#include "binary/binary.h"

struct probe_site {
	uint64_t offset, semaphore_offset; /* in the file */
};

/*
 * Returns -ENOENT if there is no such probe, and -EINVAL unless it has one site, that site is a
 * no-op, and its semaphore lies in data: the kernel will write to both in the running program.
 */
int probes_find(struct binary *binary, const char *provider, const char *name,
		struct probe_site *site);
