/* Reduces a name in a perf map to the function's own, so that all its compilations are one. */
#pragma once

#include "binary/source.h"

enum jit_runtime {
	JIT_OTHER,
	JIT_NODE,
	JIT_JVM,
};

/* The caller frees the texts. The name is NULL only if memory runs out. */
struct source_frame jit_name_parse(enum jit_runtime runtime, const char *entry);
