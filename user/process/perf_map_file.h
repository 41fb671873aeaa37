/* Watches /tmp/perf-PID.map as a process sees it: in its own /tmp, under its own PID. */
#pragma once

#include "binary/jit_name.h"
#include "binary/perf_map.h"
#include "process/process.h"

struct perf_map_file {
	enum jit_runtime runtime;
	int folder;	  /* its /tmp, which can be read even after its mount namespace has gone */
	uid_t owner;	  /* of the files that it makes */
	uint64_t seen_ns; /* when it was last looked at */
	uint64_t inode, size, written_ns;
	uint64_t stale_size, stale_hash;
	bool refused; /* there was one, but it was somebody else's */
};

void perf_map_file_start(struct perf_map_file *file, const struct process *process);
void perf_map_file_stop(struct perf_map_file *file);

/*
 * True if the file has changed since the last look. `fd` is then a descriptor for the caller if it
 * is a new file, and otherwise -1.
 */
bool perf_map_file_look(struct perf_map_file *file, const struct process *process, int *fd,
			struct perf_map_growth *growth);
