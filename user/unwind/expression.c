#include "unwind/expression.h"

#include <dwarf.h>

enum {
	MOST_STEPS = 1024,
	MOST_DEPTH = 64,
};

struct machine {
	const struct expression *expression;
	struct cursor *cursor;
	uint64_t frame_address;
	size_t next; /* operation */
	uint64_t stack[MOST_DEPTH];
	size_t depth;
	bool is_value, broken;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth < MOST_DEPTH)
		machine->stack[machine->depth++] = value;
	else
		machine->broken = true;
}

static uint64_t pick(struct machine *machine, uint64_t index)
{
	if (index < machine->depth)
		return machine->stack[machine->depth - 1 - index];
	machine->broken = true;
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = pick(machine, 0);

	machine->depth -= machine->depth > 0;
	return value;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	uint64_t value = 0;

	machine->broken |= !cursor_register(machine->cursor, number, &value);
	push(machine, value + offset);
}

static void dereference(struct machine *machine, uint64_t size)
{
	uint64_t address = pop(machine), value = 0;

	machine->broken |= !size || size > sizeof(value) ||
			   !cursor_read_bytes(machine->cursor, address, size, &value);
	push(machine, value);
}

/* A branch counts in bytes, from the end of its own three. */
static void branch(struct machine *machine, const Dwarf_Op *operation)
{
	const struct expression *expression = machine->expression;
	uint64_t target = operation->offset + 3 + (int16_t)operation->number;

	for (machine->next = 0; machine->next < expression->count; machine->next++) {
		const Dwarf_Op *candidate = &expression->operations[machine->next];

		/* libdw's own additions, before and after, have made-up offsets. */
		if (candidate->atom == DW_OP_stack_value ||
		    (candidate->atom != DW_OP_call_frame_cfa && candidate->offset == target))
			return;
	}
}

/* Rotates the top `count` values, so that the topmost goes below the others. */
static void sink(struct machine *machine, size_t count)
{
	uint64_t top = pick(machine, 0), *lowest;

	pick(machine, count - 1);
	if (machine->broken)
		return;
	lowest = &machine->stack[machine->depth - count];
	memmove(lowest + 1, lowest, (count - 1) * sizeof(*lowest));
	*lowest = top;
}

static uint64_t combine(struct machine *machine, uint8_t atom, uint64_t a, uint64_t b)
{
	switch (atom) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		machine->broken |= !b;
		return !b || b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
	case DW_OP_mod:
		machine->broken |= !b;
		return b ? a % b : 0;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (int64_t)a >> (b < 64 ? b : 63);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	default:
		machine->broken = true;
		return 0;
	}
}

/* Runs the operation if it is one that only adds a value. */
static bool produce(struct machine *machine, const Dwarf_Op *operation)
{
	uint8_t atom = operation->atom;

	switch (atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, atom - DW_OP_lit0);
		return true;
	case DW_OP_const1u ... DW_OP_consts:
		push(machine, operation->number);
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_register(machine, atom - DW_OP_breg0, operation->number);
		return true;
	case DW_OP_bregx:
		push_register(machine, operation->number, operation->number2);
		return true;
	case DW_OP_reg0 ... DW_OP_reg31:
	case DW_OP_regx:
		push_register(machine,
			      atom == DW_OP_regx ? operation->number : atom - DW_OP_reg0 + 0U, 0);
		machine->is_value = true;
		return true;
	case DW_OP_call_frame_cfa:
		push(machine, machine->frame_address);
		return true;
	case DW_OP_dup:
	case DW_OP_over:
		push(machine, pick(machine, atom == DW_OP_over));
		return true;
	case DW_OP_pick:
		push(machine, pick(machine, operation->number));
		return true;
	default:
		return false;
	}
}

static void consume(struct machine *machine, const Dwarf_Op *operation)
{
	uint8_t atom = operation->atom;
	uint64_t top;

	switch (atom) {
	case DW_OP_nop:
		break;
	case DW_OP_stack_value:
		machine->is_value = true;
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		sink(machine, atom == DW_OP_swap ? 2 : 3);
		break;
	case DW_OP_deref:
	case DW_OP_deref_size:
		dereference(machine, atom == DW_OP_deref ? sizeof(top) : operation->number);
		break;
	case DW_OP_plus_uconst:
		push(machine, pop(machine) + operation->number);
		break;
	case DW_OP_not:
		push(machine, ~pop(machine));
		break;
	case DW_OP_neg:
	case DW_OP_abs:
		top = pop(machine);
		push(machine, atom == DW_OP_neg || (int64_t)top < 0 ? -top : top);
		break;
	case DW_OP_skip:
	case DW_OP_bra:
		if (atom == DW_OP_skip || pop(machine))
			branch(machine, operation);
		break;
	default:
		top = pop(machine);
		push(machine, combine(machine, atom, pop(machine), top));
	}
}

bool expression_evaluate(const struct expression *expression, struct cursor *cursor,
			 uint64_t frame_address, struct evaluation *result)
{
	struct machine machine = { .expression = expression,
				   .cursor = cursor,
				   .frame_address = frame_address };

	cursor->failure = UNWIND_BAD_RULE;
	for (int steps = 0; machine.next < expression->count; steps++) {
		const Dwarf_Op *operation = &expression->operations[machine.next++];

		if (!produce(&machine, operation))
			consume(&machine, operation);
		if (machine.broken || steps == MOST_STEPS)
			return false;
	}
	*result = (struct evaluation){ pop(&machine), machine.is_value };
	return !machine.broken;
}
