/* The file behind a mapping. Forked processes share it. */
#pragma once

#include "binary/cache.h"
#include "process/procfs.h"

struct mapped_file {
	unsigned users;
	struct binary_cache *cache;
	struct binary *binary; /* NULL until an attempt has been made to open it */
	uint64_t device, inode, generation;
	uint64_t mapped_wall_ns;
	char path[];
};

/* Where to look for a file. Any of these may be gone, or be something else by now. */
struct file_location {
	uint32_t pid, parent_pid;
	uint64_t start, end;
	uint64_t wall_ns; /* of the event for which the file is wanted */
};

/* Has one user. `wall_ns` is a time at which it was mapped. */
struct mapped_file *mapped_file_new(struct binary_cache *cache, const struct mapping_notice *notice,
				    uint64_t wall_ns);
void mapped_file_release(struct mapped_file *file);

bool mapped_file_is(const struct mapped_file *file, const struct mapping_notice *notice);

/*
 * Sets `binary`, unless memory runs out. Returns 0, or why the file could not be opened, in which
 * case the binary has only a path.
 */
int mapped_file_open(struct mapped_file *file, const struct file_location *location);

/* The vDSO has no file, but every 64-bit process has the same one as we do. */
struct mapped_file *mapped_file_new_vdso(struct binary_cache *cache);
