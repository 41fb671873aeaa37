/*
 * What tools/replay hands the player: words and numbers with blanks between. A list is its length
 * and then its items, a text is LENGTH:BYTES, and times are nanoseconds from the start of play.
 *
 *   plan       "plan 1", list of (device number, text), list of names (text), list of threads
 *   thread     text, list of calls
 *   call       function or "none", per-thread (0 or 1), graph, start, duration, list of operations
 *   operation  kind, name's index, start, duration, device, stream, grid (3), block (3),
 *              shared bytes, registers, bytes, direction, source, destination, peer
 */
#pragma once

#include "standin.h"

#include <stdio.h>

/* In place of an API: the operations have no launch call. */
#define PLAN_UNLAUNCHED (-1)

struct plan_call {
	int api;
	uint32_t graph; /* from 1; 0 for a call that launches none */
	uint64_t start_ns, duration_ns;
	struct standin_operation *operations;
	size_t count;
};

struct plan_thread {
	char *name;
	struct plan_call *calls; /* by start */
	size_t count;
};

struct plan {
	char *devices[STANDIN_DEVICES_MOST]; /* NULL for those that do no work */
	char **names;
	size_t name_count;
	struct plan_thread *threads; /* the main one first */
	size_t thread_count;
};

/* Ends the process if the plan is damaged. Nothing is ever freed: CUPTI reads names until exit. */
void plan_read(struct plan *plan, FILE *file);

/* Returns zeroed memory, or ends the process. */
void *plan_allocate(size_t count, size_t size);
