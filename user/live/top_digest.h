/* A short recording boiled down to the rows that `top` can show. */
#pragma once

#include "profile/profile.h"

enum top_table {
	TOP_CONTAINERS,
	TOP_PROCESSES,
	TOP_FUNCTIONS,
	TOP_KERNELS,
	TOP_TABLES
};

/* Whose work it is. The keys stay the same from one recording to the next. */
struct top_owner {
	uint64_t process, container; /* 0 for no container */
	uint32_t pid;
	const char *process_name, *container_name;
};

/* One owner's part of a row. */
struct top_row {
	enum top_table table;
	uint64_t key; /* which the other parts share */
	struct top_owner owner;
	const char *name, *detail; /* the detail is an image, a command or a file */
	uint64_t cpu_ns, gpu_ns, operations;
	uint64_t total_ns; /* of a function, with those that it called */
};

struct top_digest {
	uint64_t end_ns, duration_ns, samples;
	uint32_t rate_hz, cpus;
	ARRAY(struct top_row) rows;
	struct interner texts;
};

/* `digest` starts zeroed, and outlives `profile`. False if memory runs out. */
bool top_digest_make(struct top_digest *digest, const struct profile *profile);
void top_digest_clear(struct top_digest *digest);
