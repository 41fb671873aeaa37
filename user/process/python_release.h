/* The releases of CPython whose stacks can be read. A test checks each against its headers. */
#pragma once

#include "bpf/python_layout.h"

#include <stdbool.h>

/* From 3.13, _PyRuntime starts with a table of 64-bit facts that a build publishes about itself. */
#define PYTHON_PUBLISHED_COOKIE "xdebugpy"
#define PYTHON_PUBLISHED_FREE_THREADED 16

enum {
	PYTHON_OLDEST_MINOR = 9,
	PYTHON_NEWEST_MINOR = 15,
};

struct python_release {
	bool free_threaded;
	struct python_layout layout;
	/* These move between patch releases, so from 3.13 this says where each is published. */
	struct {
		__u16 runtime_interpreters, interpreter_next, interpreter_states;
	} published;
};

/* NULL for a release that is not known. */
const struct python_release *python_release_find(unsigned minor, bool free_threaded);
