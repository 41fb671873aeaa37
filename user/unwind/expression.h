/* Evaluates the DWARF expressions of CFI. libdw decodes them, but evaluates only for its own walks.
 */
#pragma once

#include "unwind/cursor.h"

struct evaluation {
	uint64_t value;
	bool is_value; /* otherwise it is the address at which the value lies */
};

/* On failure, the cursor says why. Expressions are hostile: their steps and depth are bounded. */
bool expression_evaluate(const struct expression *expression, struct cursor *cursor,
			 uint64_t frame_address, struct evaluation *result);
