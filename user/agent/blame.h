/* Decides which files to set aside when a worker crashes or hangs, and for how long. */
#pragma once

#include "binary/suspect.h"

enum {
	BLAME_MOST_FILES = 256,
	BLAME_NOTE_SIZE = SUSPECT_PATH_SIZE + 160,
	/* A worker has hung if it reads one file for this many looks. */
	BLAME_PATIENCE = 10,
	BLAME_SLOW_PATIENCE = 120,
};

enum blame_cause {
	BLAME_CRASH,
	BLAME_HANG,
	BLAME_DEATH, /* of unknown cause, while the file was being read */
};

/* Zeroed at first. Entries that have run out stay until room is needed, to know a repeat by. */
struct blame {
	size_t count;
	struct set_aside files[BLAME_MOST_FILES];
	struct blame_reason {
		enum blame_cause cause;
		unsigned times;
		bool fresh; /* set when it is added or renewed, and the caller's to clear */
	} reasons[BLAME_MOST_FILES];
	uint64_t turns[SUSPECT_SLOTS];
	unsigned looks[SUSPECT_SLOTS];
};

/* Nothing on a board is trusted. Times are of CLOCK_MONOTONIC. */

/* Call it each second. True if a file has hung the worker, and has been set aside. */
bool blame_look(struct blame *blame, const struct suspect_board *board, uint64_t now_ns);

/* For a worker that a signal has ended. */
void blame_death(struct blame *blame, const struct suspect_board *board, uint64_t now_ns);

/* For a new worker. */
void blame_restart(struct blame *blame);

size_t blame_count(const struct blame *blame, uint64_t now_ns);
void blame_describe(const struct blame *blame, size_t index, char note[BLAME_NOTE_SIZE]);
