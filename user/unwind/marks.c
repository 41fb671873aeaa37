/* Shows where a walk went on without being told how. */
#include "unwind/walk.h"

static bool ends_run(const struct unwind_result *result, size_t index)
{
	return result->frames[index].line == WALK_GUESSED && index + 1 < result->count &&
	       result->frames[index + 1].line != WALK_GUESSED;
}

void walk_add_marks(struct unwind_result *result)
{
	size_t to = 0, from;
	bool outer_guessed = true;

	for (from = 0; from < result->count && to + ends_run(result, from) < UNWIND_MOST_FRAMES;
	     from++)
		to += 1 + ends_run(result, from);
	if (from < result->count) {
		result->end = UNWIND_TOO_DEEP;
		outer_guessed = result->frames[from].line == WALK_GUESSED;
	}
	result->count = to;
	for (uint64_t outer_sp = result->last_sp; from-- > 0;) {
		struct unwind_frame frame = result->frames[from];
		uint64_t sp = result->stack_pointers[from];

		if (frame.line == WALK_GUESSED && !outer_guessed) {
			result->frames[--to] = (struct unwind_frame){ .kind = UNWIND_RECOVERED };
			result->stack_pointers[to] = outer_sp;
		}
		outer_guessed = frame.line == WALK_GUESSED;
		frame.line = 0;
		result->frames[--to] = frame;
		result->stack_pointers[to] = outer_sp = sp;
	}
}
