/* Opens a file's DWARF so that libdw opens no other file, and inflates no more than is needed. */
#pragma once

#include "binary/binary.h"

#define DWARF_MOST_INFLATED (UINT64_C(2) << 30)

/* The file that holds what dwz found common to several. Zeroed if there is none. */
struct dwarf_supplement {
	char *path; /* as the file claims */
	char build_id[41];
};

struct dwarf_file {
	struct binary *binary;
	Elf *elf;
	Dwarf *dwarf;
	struct dwarf_supplement supplement;
	Elf_Data *line_tables; /* inflated; may be NULL */
	uint64_t inflated;     /* bytes, with what its index holds */
};

/*
 * Returns -ENOENT if the file has no DWARF that can be read, and -E2BIG if it would inflate to more
 * than `most_inflated`. Call it inside a guard. A zeroed file, or one that failed, may be closed.
 */
int dwarf_file_open(struct dwarf_file *file, struct binary *binary, uint64_t most_inflated);
void dwarf_file_close(struct dwarf_file *file);
