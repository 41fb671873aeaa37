/* Finds the callers of code that has no CFI. */
#include "unwind/walk.h"

/* Moves the cursor along the chain of frame pointers, if that leads to code. */
static enum unwind_end follow_frame_pointer(struct walk *walk, bool changes_stack)
{
	struct cursor *cursor = &walk->cursor;
	uint64_t frame, next, pc;

	if (!cursor_register(cursor, REGISTER_FP, &frame) || frame % sizeof(frame) ||
	    (frame < cursor->values[REGISTER_SP] && !changes_stack))
		return UNWIND_NO_RULE;
	if (!cursor_read(cursor, frame, &next) || !cursor_read(cursor, frame + sizeof(next), &pc))
		return cursor->failure;
	if (!walk_find_code(walk, pc - 1))
		return UNWIND_NO_RULE;
	cursor->values[REGISTER_FP] = next;
	cursor->values[REGISTER_SP] = frame + sizeof(next) + sizeof(pc);
	cursor->values[REGISTER_PC] = pc;
	cursor->known &= REGISTERS_KEPT;
	cursor->saved &= ~(1U << REGISTER_FP);
	cursor->exact = false;
	return UNWIND_GOING;
}

static enum unwind_end cross_go(struct walk *walk)
{
	enum unwind_end end;
	uint64_t frame;

	/* A goroutine starts with a frame pointer of 0, as if runtime.goexit had called it. */
	if (cursor_register(&walk->cursor, REGISTER_FP, &frame) && !frame)
		return UNWIND_WHOLE;
	end = follow_frame_pointer(walk, true);
	/* The scheduler's outermost frame still points to whatever the thread last ran. */
	return end != UNWIND_GOING && (walk->cursor.snapshot->flags & WIRE_NO_GOROUTINE) ? UNWIND_WHOLE : end;
}

static enum unwind_end cross_generated(struct walk *walk)
{
	enum unwind_end end = follow_frame_pointer(walk, false);

	if (end != UNWIND_GOING)
		return end == UNWIND_ELSEWHERE ? UNWIND_NO_RULE : end;
	if (walk->code.binary && convention_of(walk->code.binary) != CONVENTION_JIT) {
		walk->result->frames[walk->result->count - 1].line = WALK_GUESSED;
		walk->guessed = true;
	}
	return end;
}

enum unwind_end gap_cross(struct walk *walk, struct site *site)
{
	struct binary *binary = site ? site->binary : NULL;

	if (walk->cursor.snapshot->flags & WIRE_SHRUNK)
		return UNWIND_SHRUNK;
	if (binary && convention_of(binary) == CONVENTION_GO)
		return cross_go(walk);
	/* The entry points of loaders and of musl have no CFI. */
	if (walk_is_at_top(walk))
		return UNWIND_WHOLE;
	if (binary && (!binary->elf || binary->changed))
		return UNWIND_NO_FILE;
	if (!binary || convention_of(binary) == CONVENTION_JIT)
		return cross_generated(walk);
	return UNWIND_NO_RULE;
}

static bool ends_run(const struct unwind_result *result, size_t index)
{
	return result->frames[index].line == WALK_GUESSED && index + 1 < result->count &&
	       result->frames[index + 1].line != WALK_GUESSED;
}

void gap_mark(struct unwind_result *result)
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
