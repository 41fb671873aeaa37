/* What a capture yields. An event, and all that it points to, lasts until its handler returns. */
#pragma once

#include "process/procfs.h"

enum capture_kind {
	CAPTURE_RECORD,	       /* from the BPF programs */
	CAPTURE_MAPPING,       /* any process mapped code */
	CAPTURE_EXEC_BEGUN,    /* any process has a new address space */
	CAPTURE_KERNEL_SYMBOL, /* the kernel generated code, or freed it */
	CAPTURE_MISSED,	       /* some of the last three kinds were lost */
	CAPTURE_THROTTLED,     /* the kernel paused a timer */
};

struct capture_symbol {
	uint64_t address;
	uint32_t size;
	const char *name; /* NULL when the code is freed */
};

struct capture_event {
	enum capture_kind kind;
	uint32_t pid; /* of a mapping or an exec */
	uint64_t time_ns;
	union {
		const struct wire_header *record;
		struct mapping_notice mapping;
		struct capture_symbol symbol;
		uint64_t missed;
	};
};

struct capture_handler {
	void (*handle)(void *context, const struct capture_event *event);
	void *context;
};
