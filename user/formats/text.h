/* What the outputs that name functions share. */
#pragma once

#include "profile/call_tree.h"

/* A frame's kind, or for native code its file's name. */
const char *text_origin(const struct call_label *label);

/* Ends a row of which `taken` columns are used, with a function's name and its origin. */
void text_print_function(const struct call_label *label, int taken, FILE *out);
