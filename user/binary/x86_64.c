#include "binary/x86_64.h"

#include <string.h>

/* The length of `call r/m64` without prefixes, or 0 if `code` starts something else. */
static size_t indirect_call_length(const uint8_t *code, size_t available)
{
	unsigned mode = code[1] >> 6, base = code[1] & 7;
	size_t length = 2;

	if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
		return 0;
	if (mode == 3)
		return length;
	if (base == 4) {
		if (available < 3)
			return 0;
		base = code[length++] & 7;
	}
	if (mode == 1)
		return length + 1;
	return mode == 2 || base == 5 ? length + 4 : length;
}

enum call_kind instruction_call_before(const uint8_t *end, int32_t *distance)
{
	if (end[-5] == 0xe8) {
		memcpy(distance, end - 4, sizeof(*distance));
		return CALL_DIRECT;
	}
	for (size_t length = 2; length <= LONGEST_CALL; length++)
		if (indirect_call_length(end - length, length) == length)
			return CALL_INDIRECT;
	return CALL_NONE;
}

bool instruction_is_signal_return(const uint8_t *code)
{
	/* mov $15, %rax; syscall. An assembler may shorten the first to mov $15, %eax. */
	static const uint8_t wide[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t narrow[] = { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 };

	return memcmp(code, wide, sizeof(wide)) == 0 || memcmp(code, narrow, sizeof(narrow)) == 0;
}

uint64_t instruction_far_jump_target(const uint8_t *code, uint64_t address)
{
	size_t length = code[0] == 0xe9 ? 5 : 6;
	int32_t distance;

	if (code[0] != 0xe9 && (code[0] != 0x0f || code[1] >> 4 != 8))
		return 0;
	memcpy(&distance, code + length - sizeof(distance), sizeof(distance));
	return address + length + distance;
}
