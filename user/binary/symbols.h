/* The names of one binary's functions. It has its own handle on the file, for its own thread. */
#pragma once

#include "binary/binary.h"

struct symbols;

/* NULL only if memory runs out: a file that cannot be read gives a table with no names. */
struct symbols *symbols_new(struct binary *binary);
void symbols_free(struct symbols *symbols);

/*
 * Returns the demangled name of the function at this offset in the file, for the caller to free.
 * Without one it returns NULL, and `start` is the function's address, or failing that the offset's.
 */
char *symbols_find(struct symbols *symbols, uint64_t offset, uint64_t *start);

/* The same by address, since a separate debug file shares only addresses with its binary. */
char *symbols_find_address(struct symbols *symbols, uint64_t address);
