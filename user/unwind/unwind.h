/* Turns a snapshot into frames. It does no I/O: the caller says what is mapped where. */
#pragma once

#include "binary/site.h"
#include "bpf/wire.h"
#include "unwind/cache.h"

enum {
	UNWIND_MOST_FRAMES = 4096
};

struct unwind_code {
	uint64_t start, end, offset;
	struct binary *binary; /* NULL for anonymous memory */
};

struct unwind_source {
	/* False if no code is mapped at the address. */
	bool (*find_code)(void *context, uint64_t address, struct unwind_code *code);
	void *context;
	struct unwind_cache *cache; /* may be NULL */
	uint64_t stamp;		    /* from the cache, for the mappings as they are now */
	bool hurried;		    /* there is no time to read code or to search the stack */
};

enum unwind_frame_kind {
	UNWIND_SITE,	  /* in a file */
	UNWIND_ANONYMOUS, /* in code that has no file */
	UNWIND_UNMAPPED,  /* only ever the innermost frame */
	UNWIND_RECOVERED, /* no code: the frames on either side were joined without CFI */
	UNWIND_PYTHON,
};

/* What an interpreter calls a function. Whoever makes one keeps it until its frames are stored. */
struct unwind_function {
	const char *name, *file;
};

struct unwind_frame {
	enum unwind_frame_kind kind;
	uint32_t line; /* of a Python frame */
	union {
		struct site *site;
		const struct unwind_function *function;
		uint64_t address;
	};
};

/* Why a walk ended. */
enum unwind_end {
	UNWIND_GOING, /* it has not */
	UNWIND_WHOLE,
	UNWIND_SHRUNK,
	UNWIND_TOO_LARGE,
	UNWIND_TOO_DEEP,
	UNWIND_UNREADABLE,
	UNWIND_ELSEWHERE,
	UNWIND_NO_MAPPING,
	UNWIND_NO_FILE,
	UNWIND_NO_RULE,
	UNWIND_BAD_RULE,
	UNWIND_TOO_COSTLY,
	UNWIND_32_BIT,
	UNWIND_PYTHON_TOO_DEEP,
	UNWIND_ENDS
};

struct unwind_result {
	enum unwind_end end;
	uint64_t last_sp; /* of the outermost frame */
	size_t new_sites; /* whose rules had to be read from their files */
	size_t effort;	  /* spent on recovery: instructions read and words scanned */
	size_t count;
	struct unwind_frame frames[UNWIND_MOST_FRAMES]; /* innermost first */
	uint64_t stack_pointers[UNWIND_MOST_FRAMES];	/* of each frame */
};

/* `result` is zeroed, or holds an earlier walk. */
void unwind(const struct wire_snapshot *snapshot, const struct unwind_source *source,
	    struct unwind_result *result);
