/* Puts a thread's Python frames among its native ones, in place of the evaluations that run them.
 */
#pragma once

#include "unwind/unwind.h"

struct python_frame {
	const struct unwind_function *function; /* NULL for one that is not to be shown */
	uint32_t line;
	uint32_t entry; /* as in struct wire_python_frame */
};

struct python_stack {
	unsigned minor;
	bool was_read;	 /* if not, it is not known what the thread had */
	uint64_t cframe; /* as in struct wire_python_stack */
	size_t count;
	const struct python_frame *frames; /* innermost first */

	bool (*evaluates)(void *context, const struct site *site);
	void *context;
};

/*
 * Python frames that lie beyond the end of a cut walk are added at that end. `stack_pointers` are
 * not kept up. Returns how many evaluations stay as native frames for want of Python ones, or 1 if
 * the frames belong nowhere in a whole walk.
 */
size_t python_merge(const struct python_stack *stack, struct unwind_result *walk);
