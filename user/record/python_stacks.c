#include "record/python_stacks.h"

#include "base/clock.h"
#include "capture/python.h"
#include "record/python_codes.h"

/* By then its snapshot has been lost, or left out. */
#define WAIT_MOST_NS NS_PER_SECOND

struct python_stacks {
	struct outbox *outbox;
	struct python_watch *watch;
	struct python_codes *codes;
	struct hash_map waiting; /* by trigger and thread: the timer can interrupt a probe */
	struct python_frame frames[WIRE_PYTHON_FRAMES];
};

static void forget_code(void *capture, uint64_t key)
{
	capture_forget_code(capture, key);
}

struct python_stacks *python_stacks_new(struct capture *capture, struct outbox *outbox,
					struct python_watch *watch)
{
	struct python_stacks *stacks = calloc(1, sizeof(*stacks));

	if (!stacks)
		return NULL;
	stacks->outbox = outbox;
	stacks->watch = watch;
	stacks->codes = python_codes_new(outbox, forget_code, capture);
	if (stacks->codes)
		return stacks;
	free(stacks);
	return NULL;
}

void python_stacks_free(struct python_stacks *stacks)
{
	if (!stacks)
		return;
	hash_map_for_each(&stacks->waiting, slot)
		free(slot->pointer);
	hash_map_clear(&stacks->waiting);
	python_codes_free(stacks->codes);
	free(stacks);
}

void python_stacks_add_text(struct python_stacks *stacks, const struct wire_python_text *text)
{
	python_codes_add(stacks->codes, text);
}

static uint64_t key_of(uint64_t trigger, uint32_t thread_key)
{
	return trigger << 32 | thread_key;
}

static struct wire_python_stack *take(struct python_stacks *stacks, uint64_t key)
{
	struct wire_python_stack *stack = hash_map_get_pointer(&stacks->waiting, key);

	hash_map_remove(&stacks->waiting, key);
	return stack;
}

void python_stacks_add(struct python_stacks *stacks, const struct wire_python_stack *stack)
{
	size_t size = offsetof(struct wire_python_stack, frames) +
		      stack->count * sizeof(stack->frames[0]);
	uint64_t key = key_of(stack->trigger, stack->thread_key);
	void *copy = malloc(size);

	free(take(stacks, key));
	if (copy && hash_map_put_pointer(&stacks->waiting, key, copy))
		memcpy(copy, stack, size);
	else
		free(copy);
}

static bool evaluates(void *context, const struct site *site)
{
	struct python_build *build = context;

	return site->binary == build->binary && python_build_evaluates(build, site->offset);
}

static enum loss_cause cause_of_gap(uint32_t flags, const struct wire_python_stack *sent)
{
	if (flags & WIRE_PYTHON_NO_ROOM)
		return LOSS_PYTHON_NO_ROOM;
	if (!(flags & WIRE_PYTHON_SOUGHT))
		return LOSS_PYTHON_EARLY;
	return sent ? LOSS_PYTHON_UNREADABLE : LOSS_PYTHON_NO_STATE;
}

/* Frames may be missing from inside an evaluation, and then the stack must not pass for whole. */
static void mark_cut(struct unwind_result *walk, enum unwind_end end)
{
	size_t count = walk->count;

	while (count && walk->frames[count - 1].kind != UNWIND_PYTHON)
		count--;
	walk->count = count;
	walk->end = end;
}

size_t python_stacks_merge(struct python_stacks *stacks, struct process *process,
			   const struct wire_snapshot *snapshot, struct unwind_result *walk)
{
	uint32_t flags = snapshot->flags;
	AUTO_FREE struct wire_python_stack *taken =
		flags & WIRE_PYTHON_SENT
			? take(stacks, key_of(snapshot->header.kind, snapshot->thread_key))
			: NULL;
	const struct wire_python_stack *sent = taken;
	struct python_place place = python_watch_find(stacks->watch, process);
	struct python_stack stack = { .frames = stacks->frames,
				      .evaluates = evaluates,
				      .context = place.build };
	size_t bare;

	if (!place.build || (flags & WIRE_NO_USER))
		return 0;
	if (sent && sent->runtime != place.base + place.build->runtime) {
		sent = NULL;
		flags &= ~WIRE_PYTHON_SOUGHT;
	}
	if (!(flags & WIRE_PYTHON_SOUGHT))
		python_watch_repeat(stacks->watch, process);
	stack.minor = place.build->layout.minor;
	stack.was_read = (flags & WIRE_PYTHON_SOUGHT) && !(flags & WIRE_PYTHON_NO_ROOM);
	stack.cframe = sent ? sent->cframe : 0;
	stack.count = sent ? sent->count : 0;
	for (size_t i = 0; i < stack.count; i++)
		stacks->frames[i] = python_codes_resolve(stacks->codes, &sent->frames[i]);
	bare = python_merge(&stack, walk);
	if (sent && sent->end == WIRE_PYTHON_TOO_DEEP)
		mark_cut(walk, UNWIND_PYTHON_TOO_DEEP);
	else if (bare || (sent && sent->end != WIRE_PYTHON_WHOLE) || (flags & WIRE_PYTHON_NO_ROOM))
		outbox_lose(stacks->outbox, cause_of_gap(flags, sent), 1);
	return stack.count;
}

void python_stacks_expire(struct python_stacks *stacks)
{
	ARRAY(uint64_t) old = { 0 };

	python_codes_expire(stacks->codes);
	hash_map_for_each(&stacks->waiting, slot) {
		const struct wire_header *header = slot->pointer;

		if (header->time_ns + WAIT_MOST_NS < stacks->outbox->time_ns &&
		    !array_push(&old, slot->key))
			break;
	}
	for (size_t i = 0; i < old.count; i++)
		free(take(stacks, old.items[i]));
	free(old.items);
}
