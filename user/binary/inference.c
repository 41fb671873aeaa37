#include "binary/inference.h"

#include "base/common.h"
#include "binary/instruction.h"

enum {
	MOST_INSTRUCTIONS = 1 << 16,
	MOST_PATHS = 256,
	MOST_STORES = 24,
	FAR_BRANCH = 1 << 16,
	MOST_REACHES = 1 << 15,
	WORD = sizeof(uint64_t),
};

struct store {
	struct formula address, value;
};

/* One way through the code. Its values are in terms of the registers and memory at the start. */
struct path {
	uint64_t offset;
	struct formula registers[REGISTERS];
	struct formula call_sp; /* the highest at which it has made a call */
	unsigned calls, store_count;
	unsigned detours; /* into code that the compiler set aside as unlikely */
	bool unwinding;	  /* it has popped a saved register since its last call */
	bool swept;	  /* it has gone on past a computed jump */
	struct store stores[MOST_STORES];
};

struct search {
	const uint8_t *bytes;
	uint64_t start, end;  /* of the segment */
	struct hash_map seen; /* offsets at which paths have forked or landed */
	ARRAY(struct path) waiting;
	uint16_t unknowns;
	bool done, halts;
	bool open; /* some path could not be followed to its end */
	struct inference result;
};

/* Each has its own number, so that a realigned stack's slots can be told apart. */
static struct formula unknown(struct search *search)
{
	return (struct formula){ .base = REGISTERS +
					 search->unknowns++ % (UINT16_MAX - REGISTERS) };
}

static struct formula plus(struct formula formula, int32_t offset)
{
	int32_t *last = &formula.offsets[formula.loads];

	*last = (int32_t)((uint32_t)*last + offset);
	return formula;
}

/* False if the two differ by more than a constant. */
static bool subtract(struct formula a, struct formula b, int64_t *difference)
{
	*difference = (int64_t)a.offsets[a.loads] - b.offsets[b.loads];
	a.offsets[a.loads] = b.offsets[b.loads] = 0;
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static struct store *find_store(struct path *path, struct formula address)
{
	for (unsigned i = 0; i < path->store_count; i++)
		if (memcmp(&path->stores[i].address, &address, sizeof(address)) == 0)
			return &path->stores[i];
	return NULL;
}

static struct formula load(struct search *search, struct path *path, struct formula address)
{
	const struct store *store = find_store(path, address);

	if (store)
		return store->value;
	if (address.base >= REGISTERS || address.loads == FORMULA_MOST_LOADS)
		return unknown(search);
	address.loads++;
	return address;
}

/* The first stores matter most, since they are the prologue's. */
static void store(struct path *path, struct formula address, struct formula value)
{
	struct store *earlier = find_store(path, address);

	if (earlier)
		earlier->value = value;
	else if (value.base < REGISTERS && path->store_count < MOST_STORES)
		path->stores[path->store_count++] = (struct store){ address, value };
}

static void pop(struct search *search, struct path *path, uint8_t subject)
{
	struct formula *sp = &path->registers[REGISTER_SP], value = load(search, path, *sp);

	*sp = plus(*sp, WORD);
	if (subject != REGISTER_PC)
		path->registers[subject] = value;
}

static void spoil(struct search *search, struct path *path, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		path->registers[__builtin_ctz(registers)] = unknown(search);
}

static void move_data(struct search *search, struct path *path,
		      const struct instruction *instruction)
{
	struct formula *registers = path->registers, *subject = &registers[instruction->subject];
	struct formula place = plus(registers[instruction->base], instruction->offset);
	struct formula pushed = *subject;

	switch (instruction->kind) {
	case INSTRUCTION_ADD:
		*subject = place;
		break;
	case INSTRUCTION_LOAD:
		*subject = load(search, path, place);
		break;
	case INSTRUCTION_STORE:
		if (instruction->base == REGISTER_SP || instruction->base == REGISTER_FP)
			store(path, place, *subject);
		break;
	case INSTRUCTION_PUSH:
		registers[REGISTER_SP] = plus(registers[REGISTER_SP], -WORD);
		store(path, registers[REGISTER_SP], pushed);
		break;
	case INSTRUCTION_POP:
		pop(search, path, instruction->subject);
		break;
	case INSTRUCTION_LEAVE:
		registers[REGISTER_SP] = registers[REGISTER_FP];
		pop(search, path, REGISTER_FP);
		break;
	default:
		spoil(search, path, instruction->spoiled);
	}
}

static void note_call(struct search *search, struct path *path)
{
	int64_t rise;

	if (!path->calls++ ||
	    (subtract(path->registers[REGISTER_SP], path->call_sp, &rise) && rise > 0))
		path->call_sp = path->registers[REGISTER_SP];
	path->unwinding = false;
	spoil(search, path, ((1U << REGISTERS) - 1) & ~REGISTERS_KEPT);
}

/* After a call that never returns comes another function, which leaves as high as it began. */
static bool has_risen(const struct path *path)
{
	int64_t rise;

	return !subtract(path->registers[REGISTER_SP], path->call_sp, &rise) || rise > 0;
}

static void leave(struct search *search, struct path *path, bool returns)
{
	struct formula sp = path->registers[REGISTER_SP], pc = load(search, path, sp);
	bool sound = returns && (!path->calls || has_risen(path));
	struct inference *result = &search->result;
	struct way_out *way;

	if (sp.base >= REGISTERS || pc.base >= REGISTERS ||
	    (!sound && (result->count || path->swept)))
		return;
	result->kind = sound && !path->swept ? INFERENCE_FIRM : INFERENCE_DOUBTFUL;
	if (result->kind == INFERENCE_FIRM)
		result->count = 0;
	search->done = sound;
	way = &result->ways[result->count++];
	way->sp = plus(sp, WORD);
	way->pc = pc;
	for (size_t i = 0; i < CALLEE_SAVED; i++)
		way->saved[i] = path->registers[callee_saved[i]];
}

static bool is_new(struct search *search, uint64_t offset)
{
	return !hash_map_get(&search->seen, offset) && hash_map_put(&search->seen, offset, true);
}

static void postpone(struct search *search, const struct path *path, uint64_t offset)
{
	search->open |= search->waiting.count == MOST_PATHS;
	if (search->waiting.count < MOST_PATHS && is_new(search, offset) &&
	    array_push(&search->waiting, *path))
		search->waiting.items[search->waiting.count - 1].offset = offset;
}

static bool branch(struct search *search, struct path *path, uint64_t next, int32_t distance)
{
	bool cold = distance < -FAR_BRANCH || distance > FAR_BRANCH;
	/* The way out is usually further on, so go as far as possible first. */
	bool taken = distance > 0 && !cold;

	path->detours += cold;
	postpone(search, path, taken ? next : next + distance);
	path->detours -= cold;
	path->offset = taken ? next + distance : next;
	return is_new(search, path->offset);
}

/*
 * An interpreter's loop leaves only through a table of jumps. The code after such a jump is
 * usually another of its cases, with the same frame, so go on there when all else has failed.
 */
static void sweep(struct search *search, struct path *path, uint64_t next)
{
	if (path->unwinding)
		return;
	note_call(search, path);
	path->swept = true;
	postpone(search, path, next);
}

/* Runs one instruction. False if the path ends there, for good or for now. */
static bool step(struct search *search, struct path *path)
{
	struct instruction instruction =
		instruction_decode(search->bytes + path->offset, search->end - path->offset);
	uint64_t next = path->offset + instruction.length, target = next + instruction.offset;

	switch (instruction.kind) {
	case INSTRUCTION_BRANCH:
		return branch(search, path, next, instruction.offset);
	case INSTRUCTION_JUMP:
		if (path->swept && !path->unwinding)
			postpone(search, path, next);
		path->offset = target;
		return is_new(search, target);
	case INSTRUCTION_CALL:
		note_call(search, path);
		postpone(search, path, next);
		return false;
	case INSTRUCTION_RETURN:
	case INSTRUCTION_TAIL_CALL:
		search->open |= instruction.kind == INSTRUCTION_TAIL_CALL;
		leave(search, path, true);
		return false;
	case INSTRUCTION_COMPUTED_JUMP:
		search->open = true;
		leave(search, path, false);
		sweep(search, path, next);
		return false;
	case INSTRUCTION_HALT:
		search->halts = true;
		return false;
	case INSTRUCTION_TRAP:
		return false;
	default:
		move_data(search, path, &instruction);
		if (instruction.kind == INSTRUCTION_POP || instruction.kind == INSTRUCTION_LEAVE)
			path->unwinding = REGISTERS_KEPT >> instruction.subject & 1;
		path->offset = next;
		return true;
	}
}

/* Any call may be one that never returns, and above all one in unlikely code. */
static uint64_t doubt(const struct path *path)
{
	return (uint64_t)path->swept << 48 | (uint64_t)path->detours << 24 | path->calls;
}

/* Takes the newest of the least doubtful paths. */
static bool resume(struct search *search, struct path *path)
{
	struct path *paths = search->waiting.items;
	size_t best = 0;

	if (!search->waiting.count)
		return false;
	for (size_t i = 1; i < search->waiting.count; i++)
		if (doubt(&paths[i]) <= doubt(&paths[best]))
			best = i;
	*path = paths[best];
	paths[best] = paths[--search->waiting.count];
	return true;
}

static struct path first_path(struct search *search, uint64_t offset)
{
	struct path path = { .offset = offset };

	for (int i = 0; i < REGISTER_PC; i++)
		path.registers[i].base = i;
	path.registers[REGISTER_PC] = unknown(search);
	return path;
}

static bool can_step(struct search *search, const struct path *path)
{
	return path->offset >= search->start && path->offset < search->end &&
	       search->result.effort++ < MOST_INSTRUCTIONS;
}

static void seek_return(struct search *search, uint64_t offset, bool after_call)
{
	struct inference *result = &search->result;
	struct path path = first_path(search, offset);

	if (after_call)
		note_call(search, &path);
	do {
		while (can_step(search, &path) && step(search, &path))
			;
		/* No compiler emits a halt, and an entry point has no branch before its own. */
		if (search->halts && after_call && !search->seen.count)
			result->kind = INFERENCE_ENTRY;
	} while (!search->done && resume(search, &path));
}

static struct reach seek_goal(struct search *search, uint64_t entry, uint64_t goal)
{
	struct path path = first_path(search, entry);
	const struct formula *sp = &path.registers[REGISTER_SP];

	do {
		while (path.offset != goal && can_step(search, &path) && step(search, &path))
			;
		if (path.offset == goal && sp->base == REGISTER_SP && !sp->loads)
			return (struct reach){ REACH_AT_DEPTH, -(uint32_t)sp->offsets[0] };
		if (path.offset == goal)
			return (struct reach){ .kind = REACH_SOMEHOW };
	} while (resume(search, &path) && !path.swept);
	search->open |= search->result.effort >= MOST_INSTRUCTIONS;
	return (struct reach){ .kind = search->open ? REACH_PERHAPS : REACH_NEVER };
}

static void end_search(struct search *search)
{
	hash_map_clear(&search->seen);
	free(search->waiting.items);
}

static bool start_search(struct search *search, const struct binary *binary, uint64_t offset)
{
	for (size_t i = 0; binary->bytes && i < binary->segments.count; i++) {
		const struct binary_segment *segment = &binary->segments.items[i];

		if (segment->executable && offset >= segment->offset &&
		    offset - segment->offset < segment->size) {
			*search = (struct search){ .bytes = binary->bytes,
						   .start = segment->offset,
						   .end = MIN(segment->offset + segment->size,
							      (uint64_t)binary->status.st_size) };
			return offset < search->end;
		}
	}
	return false;
}

struct inference inference_make(struct binary *binary, uint64_t offset, bool after_call)
{
	struct search search;

	if (!start_search(&search, binary, offset) || !binary_is_intact(binary))
		return (struct inference){ .kind = INFERENCE_NONE };
	if (inference_ends_signal(binary, offset))
		return (struct inference){ .kind = INFERENCE_SIGNAL };
	binary_enter_guard(binary);
	seek_return(&search, offset, after_call);
	if (!binary_leave_guard(binary))
		search.result = (struct inference){ .kind = INFERENCE_NONE };
	end_search(&search);
	return search.result;
}

struct reach inference_reach(struct binary *binary, uint64_t entry, uint64_t goal, size_t *effort)
{
	uint64_t key = hash_mix(entry, goal), known = hash_map_get(&binary->reaches, key);
	struct search search;
	struct reach reach;

	if (known)
		return (struct reach){ (uint32_t)known, known >> 32 };
	if (!start_search(&search, binary, entry))
		return (struct reach){ .kind = REACH_NEVER };
	binary_enter_guard(binary);
	reach = seek_goal(&search, entry, goal);
	binary_leave_guard(binary);
	end_search(&search);
	*effort += search.result.effort;
	if (binary->reaches.count == MOST_REACHES)
		hash_map_clear(&binary->reaches);
	hash_map_put(&binary->reaches, key, reach.kind | (uint64_t)reach.depth << 32);
	return reach;
}

bool inference_is_stub(struct binary *binary, uint64_t offset)
{
	struct instruction instruction = { .kind = INSTRUCTION_OTHER };
	uint8_t code[16];
	size_t used = 0;

	if (!binary_read(binary, offset, code, sizeof(code)))
		return false;
	/* A landing pad, and with some linkers the entry's number, come before the jump. */
	for (int i = 0; i < 3 && instruction.kind == INSTRUCTION_OTHER; i++) {
		instruction = instruction_decode(code + used, sizeof(code) - used);
		used += instruction.length;
	}
	return instruction.kind == INSTRUCTION_TAIL_CALL;
}

bool inference_ends_signal(struct binary *binary, uint64_t offset)
{
	uint8_t code[SIGNAL_RETURN_LENGTH];

	return binary_read(binary, offset, code, sizeof(code)) &&
	       instruction_is_signal_return(code);
}
