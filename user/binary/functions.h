/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "binary/ranges.h"

#include <gelf.h>

/* Adds a range for each entry, sorted. A damaged table gives those before the damage. */
void functions_read(Elf *elf, struct ranges *functions);
