/* What one instruction does to the stack and the flow of control. x86_64_decode.c has the details.
 */
#pragma once

#include "binary/x86_64.h"

enum instruction_kind {
	INSTRUCTION_OTHER,
	INSTRUCTION_ADD,   /* subject = base + offset */
	INSTRUCTION_LOAD,  /* subject = *(base + offset) */
	INSTRUCTION_STORE, /* *(base + offset) = subject */
	INSTRUCTION_PUSH,
	INSTRUCTION_POP,
	INSTRUCTION_LEAVE,
	INSTRUCTION_CALL,
	INSTRUCTION_JUMP,   /* by `offset`, from the instruction's end */
	INSTRUCTION_BRANCH, /* the same, or not */
	INSTRUCTION_RETURN,
	INSTRUCTION_TAIL_CALL,	   /* a jump through a pointer at a fixed place, as in the PLT */
	INSTRUCTION_COMPUTED_JUMP, /* any other: a switch, or a tail call */
	INSTRUCTION_HALT,	   /* with which entry points end */
	INSTRUCTION_TRAP,	   /* also bytes that are no instruction */
};

struct instruction {
	enum instruction_kind kind;
	uint8_t length;
	uint8_t subject, base; /* DWARF's numbers; REGISTER_PC stands for anything else */
	int32_t offset;
	uint32_t spoiled; /* a bit for each register that INSTRUCTION_OTHER writes */
};

struct instruction instruction_decode(const uint8_t *code, size_t size);
