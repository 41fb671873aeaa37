/* Making untrusted names safe, and reading numbers strictly. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Replaces with '?' each byte that is not part of valid UTF-8, or that belongs to a control
 * character, a line separator, a change of writing direction or a code point that XML forbids.
 */
void text_sanitize(char *text);

/* Reads a whole string as a decimal number within the bounds. */
bool text_to_number(const char *text, uint64_t least, uint64_t most, uint64_t *number);
