/* For the targets whose input holds an ELF file. Linking it also gives them their mutator. */
#pragma once

#include "binary/binary.h"

/* AddressSanitizer does not watch mapped files, so it is told where this one ends. */
struct binary *elf_input_open(const uint8_t *bytes, size_t size);
void elf_input_close(struct binary *binary);
