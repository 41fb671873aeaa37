/* What DWARF and ELF say of x86-64, and the little that we read of its instructions. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MACHINE_ELF EM_X86_64

/* DWARF's numbers. */
enum {
	REGISTER_BX = 3,
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_PC = 16,
	REGISTERS,
	CALLEE_SAVED = 6,
	SAVED_FP = 1, /* its place in callee_saved */
	/* A bit for each register that means something in a caller's frame. */
	REGISTERS_KEPT = 1 << REGISTER_BX | 1 << REGISTER_FP | 1 << REGISTER_SP | 0xf << 12 |
			 1 << REGISTER_PC,
	LONGEST_CALL = 7,
	CALL_ALIGNMENT = 16, /* of the stack pointer */
	SIGNAL_RETURN_LENGTH = 9,
	LONGEST_FAR_JUMP = 6,
};

static const uint8_t callee_saved[CALLEE_SAVED] = { REGISTER_BX, REGISTER_FP, 12, 13, 14, 15 };

/* A USDT site is a one-byte no-op, which shows as itself in the file even while it is probed. */
static inline bool instruction_is_probe_site(const uint8_t *code)
{
	return code[0] == 0x90;
}

/* Whether the SIGNAL_RETURN_LENGTH bytes at `code` call rt_sigreturn. */
bool instruction_is_signal_return(const uint8_t *code);

enum call_kind {
	CALL_NONE,
	CALL_DIRECT,
	CALL_INDIRECT
};

/*
 * Tells what kind of call, if any, ends at `end`, which has LONGEST_CALL readable bytes before it.
 * A direct call's target is `distance` bytes from `end`.
 */
enum call_kind instruction_call_before(const uint8_t *end, int32_t *distance);

/*
 * Where `code` leads if it starts a jump with a 32-bit distance, conditional or not; or else 0. It
 * has LONGEST_FAR_JUMP readable bytes, and lies at `address`.
 */
uint64_t instruction_far_jump_target(const uint8_t *code, uint64_t address);
