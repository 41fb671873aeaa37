/* Finds a symbol by name, or a fact in the dynamic section, without building any table. */
#pragma once

#include "binary/binary.h"

struct lookup_symbol {
	uint64_t address, size;
};

/*
 * Finds a symbol that the binary defines. A library must export it. A program need not, unless its
 * symbol table is so large that searching it would hold up the caller.
 */
bool lookup_symbol(struct binary *binary, const char *name, struct lookup_symbol *symbol);

struct lookup_links {
	bool is_program;
	uint64_t dynamic;    /* the address of the dynamic section, or 0 */
	uint64_t debug_slot; /* where the loader leaves its list of libraries, or 0 */
	bool needs;	     /* it needs a library whose name starts with the given prefix */
};

struct lookup_links lookup_links(struct binary *binary, const char *library_prefix);
