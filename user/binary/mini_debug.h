/* MiniDebugInfo: the symbols that .dynsym lacks, as an xz-compressed ELF file in .gnu_debugdata. */
#pragma once

#include "binary/binary.h"

#define MINI_DEBUG_MOST_BYTES (128 << 20)

/* Returns that file, in memory; NULL if it is absent, damaged or too large. Free it first. */
struct binary *mini_debug_open(struct binary *binary);
