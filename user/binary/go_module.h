/* Finds the Go runtime's own description of a program, without the help of symbols. */
#pragma once

#include "binary/binary.h"

/* The first four bytes of the table of functions. */
#define GO_MAGIC_1_18 0xfffffff0u
#define GO_MAGIC_1_20 0xfffffff1u

/* Each is an address. */
struct go_module {
	uint64_t table;
	uint64_t text;		/* that functions' entries are counted from */
	uint64_t function_data; /* that lists of inlined calls are counted from; 0 if not known */
};

/* False if it is not a Go program of a known format. */
bool go_module_find(struct binary *binary, struct go_module *module);
