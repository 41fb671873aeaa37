/* Numbers and names as other tools spell them. */
#pragma once

#include "formats/importer.h"

/* A number that is `digits` × 10^`exponent`. Digits past the nineteenth are dropped. */
struct decimal {
	uint64_t digits;
	int exponent;
	bool negative;
};

/* Reads all of a text such as 12, -1.5, 6. or 1e3. No double is involved. */
bool decimal_parse(struct slice text, struct decimal *number);

/* Gives the number's size × 10^`places`, rounded. False if that reaches 2^62. */
bool decimal_scale(struct decimal number, int places, uint64_t *value);

/* Reads all of a text that has only digits. */
bool whole_parse(struct slice text, uint64_t most, uint64_t *value);

/* A native function's name as recordings have it: demangled, and without its parameters. */
const char *spelling_of_function(struct importer *importer, struct slice name);

/* Takes a suffix such as _[k] off a name, and returns the kind that it stands for. */
enum frame_kind spelling_take_suffix(struct slice *name);

/* Whether a module is the kernel or part of it. */
bool spelling_is_kernel(struct slice path);

/* Whether a module is a perf map or a jitdump's file. */
bool spelling_is_jit(struct slice path);
