/* A walk in progress, shared by the steps that have CFI (unwind.c) and those that do not (gap.c).
 */
#pragma once

#include "unwind/cursor.h"

struct walk {
	struct cursor cursor;
	const struct unwind_source *source;
	struct unwind_code code; /* of the latest address that was looked up */
	struct unwind_result *result;
	bool guessed; /* some frame has been left by a guess */
};

/* In the `line` of a native frame, until the walk's end turns them into marks. */
enum {
	WALK_GUESSED = 1
};

/* Makes `code` that of the address. False if there is none. */
static inline bool walk_find_code(struct walk *walk, uint64_t address)
{
	return address - walk->code.start < walk->code.end - walk->code.start ||
	       walk->source->find_code(walk->source->context, address, &walk->code);
}

bool walk_is_at_top(const struct walk *walk);

/* Leaves the latest frame, which has no CFI. `site` is NULL in anonymous code. */
enum unwind_end gap_cross(struct walk *walk, struct site *site);

/* Adds an UNWIND_RECOVERED outside each run of frames that were left by a guess. */
void gap_mark(struct unwind_result *result);
