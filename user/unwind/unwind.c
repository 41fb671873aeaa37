#include "unwind/unwind.h"

#include "unwind/walk.h"

enum {
	/* An entry point has nothing on the stack but a few words of arguments and padding. */
	ENTRY_FRAME_MOST = 64
};

bool walk_is_at_top(const struct walk *walk)
{
	const struct cursor *cursor = &walk->cursor;
	const struct wire_snapshot *snapshot = cursor->snapshot;

	return snapshot->stack_top && !(snapshot->flags & WIRE_TOP_GUESSED) &&
	       cursor->values[REGISTER_SP] + ENTRY_FRAME_MOST >= snapshot->stack_top;
}

/* Runtimes end a stack that they made with a return address of 0. Elsewhere a 0 is a wrong turn. */
static enum unwind_end end_at_zero(const struct walk *walk)
{
	const struct wire_snapshot *snapshot = walk->cursor.snapshot;

	return !snapshot->stack_top || (snapshot->flags & WIRE_TOP_GUESSED) || walk_is_at_top(walk)
		       ? UNWIND_WHOLE
		       : UNWIND_BAD_RULE;
}

static void add_frame(struct walk *walk, struct unwind_frame frame)
{
	walk->result->stack_pointers[walk->result->count] = walk->cursor.values[REGISTER_SP];
	walk->result->frames[walk->result->count++] = frame;
}

/* Adds the cursor's frame, and moves to its caller. */
static enum unwind_end advance(struct walk *walk)
{
	struct cursor *cursor = &walk->cursor;
	struct unwind_code *code = &walk->code;
	uint64_t address = cursor->values[REGISTER_PC] - !cursor->exact;
	struct site *site;

	if (walk->result->count == UNWIND_MOST_FRAMES)
		return UNWIND_TOO_DEEP;
	if (!walk_find_code(walk, address)) {
		if (walk->result->count)
			return cursor->values[REGISTER_PC] ? UNWIND_NO_MAPPING : end_at_zero(walk);
		add_frame(walk, (struct unwind_frame){ UNWIND_UNMAPPED, .address = address });
		return UNWIND_NO_MAPPING;
	}
	if (!code->binary) {
		add_frame(walk, (struct unwind_frame){ UNWIND_ANONYMOUS, .address = address });
		return gap_cross(walk, NULL);
	}
	site = walk_site(walk, address);
	if (!site)
		return UNWIND_NO_FILE;
	add_frame(walk, (struct unwind_frame){ UNWIND_SITE, .site = site });
	if (site->rule.kind == RULE_ENTRY)
		return UNWIND_WHOLE;
	if (site->rule.kind == RULE_NONE)
		return gap_cross(walk, site);
	return cursor_step(cursor, &site->rule);
}

enum unwind_end walk_on(struct walk *walk)
{
	enum unwind_end end;

	do {
		end = walk->source->cache ? cache_walk(walk) : UNWIND_GOING;
		if (end == UNWIND_GOING)
			end = advance(walk);
	} while (end == UNWIND_GOING);
	return end;
}

void unwind(const struct wire_snapshot *snapshot, const struct unwind_source *source,
	    struct unwind_result *result)
{
	size_t withheld = source->hurried ? WALK_MOST_EFFORT + 1 : 0;
	struct walk walk = { .source = source, .result = result, .effort = withheld };

	cache_prefetch(snapshot, result);
	result->count = result->new_sites = result->effort = 0;
	cursor_start(&walk.cursor, snapshot);
	if (snapshot->flags & WIRE_NO_USER) {
		result->end = snapshot->flags & WIRE_SHRUNK ? UNWIND_SHRUNK : UNWIND_WHOLE;
	} else if (MACHINE_IS_32_BIT(&snapshot->registers)) {
		walk.effort = WALK_MOST_EFFORT + 1;
		advance(&walk);
		result->end = UNWIND_32_BIT;
	} else {
		result->end = walk_on(&walk);
		result->effort = walk.effort - withheld;
		if (result->end == UNWIND_NO_RULE && source->hurried)
			result->end = UNWIND_TOO_COSTLY;
	}
	result->last_sp = walk.cursor.values[REGISTER_SP];
	if (walk.guessed)
		walk_add_marks(result);
}
