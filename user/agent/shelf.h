/* An agent's changes to its folder: it adds files, and deletes those that are past keeping. */
#pragma once

#include "agent/history.h"

struct shelf_limits {
	uint64_t retain_ns;
	uint64_t most_bytes; /* of the files that are finished */
};

struct shelf_moment {
	int64_t wall_ns;
	uint64_t boot_ns; /* on CLOCK_BOOTTIME, which is never stepped */
};

struct shelf_mark {
	uint64_t sequence, boot_ns; /* all files before this one were finished by then */
};

/* Set the first three, and zero the rest. */
struct shelf {
	int folder;
	struct shelf_limits limits;
	struct shelf_moment started;

	struct history_file newest; /* its sequence is 0 until one has been kept */
	struct history_file draft;
	uint64_t bytes; /* of all files but the newest, at the last pruning */
	ARRAY(struct shelf_mark) marks;
	char path[32 + HISTORY_NAME_SIZE];
};

struct shelf_moment shelf_now(void);
void shelf_clear(struct shelf *shelf);

/* Makes an empty file, which only its owner can read. Its path is in `shelf->path`. */
int shelf_create(struct shelf *shelf, int64_t start_ns, int64_t limit_ns);
void shelf_discard(struct shelf *shelf);
void shelf_keep(struct shelf *shelf, struct shelf_moment now);

/* Tidies what a kill left, and deletes the oldest files beyond the limits. Spares the newest. */
void shelf_prune(struct shelf *shelf, struct shelf_moment now);
