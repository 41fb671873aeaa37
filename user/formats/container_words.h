/* Containers in the text and the summary. */
#pragma once

#include "formats/formats.h"

#include <yajl/yajl_gen.h>

/* A table, if there is anything to tell. Both are false if memory runs out. */
bool container_words_print(const struct report *report, const char *weight_heading, FILE *out);
bool container_words_add_summary(yajl_gen json, const struct report *report);
