/* The CFI in .debug_frame, where compilers put it when they are told to make no unwind tables. */
#pragma once

#include <elfutils/libdw.h>

struct binary;

/* Zeroed if the file has none. */
struct debug_frame {
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *cfi;
	bool sought;
};

/* Call it inside a guard. */
struct debug_frame debug_frame_open(struct binary *binary);
void debug_frame_close(struct debug_frame *section);
