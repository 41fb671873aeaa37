/* What an address is in the source: its function, and the calls that were inlined there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	SOURCE_MOST_FRAMES = 128,
	SOURCE_LONGEST_TEXT = 16384,
};

struct source_frame {
	char *name, *file; /* either may be NULL */
	uint32_t line;	   /* where it calls the next frame, or for the last, of the address */
};

/* Outermost first. Set `count` to 0 to start one. */
struct source {
	size_t count;
	struct source_frame frames[SOURCE_MOST_FRAMES];
};

void source_clear(struct source *source);
