/* The records and map entries through which Python stacks cross to the collector. */
#pragma once

#include "bpf/python_layout.h"
#include "bpf/wire.h"

#define WIRE_PYTHON_FRAMES 1024
#define WIRE_PYTHON_PIECE 4096
#define WIRE_PYTHON_PIECES 64

/* The keys of code objects that were sent lie in a table, each in the slot of its low bits. */
#define WIRE_PYTHON_SLOTS 65536

/*
 * The value of the map of interpreters, whose keys are PIDs. It is the value of the map of programs
 * too, where `base` and `debug_slot` are counted from the start of the program's code.
 */
struct wire_interpreter {
	__u64 start_stack; /* tells that the entry is about this image of the process */
	__u64 base;	   /* what was added to the addresses in the interpreter's file */
	__u64 runtime;	   /* the address in the file of _PyRuntime; 0 if this is not Python */

	/* Until `base` is found: where the loader's list of libraries hangs, and what to seek. */
	__u64 debug_slot;
	__u64 dynamic; /* the address in the file of its dynamic section */
	__u32 searches;

	struct python_layout layout;
};

struct wire_python_frame {
	__u64 code;	   /* the key of its code object; 0 for an evaluation with no frame */
	__s32 instruction; /* the offset in its bytecode; negative before the first */
	/*
	 * Not 0 if an evaluation began with this frame. From 3.12, the low bits of an address in
	 * that evaluation's native frame.
	 */
	__u32 entry;
};

enum wire_python_end {
	WIRE_PYTHON_WHOLE,
	WIRE_PYTHON_TOO_DEEP,
	WIRE_PYTHON_UNREADABLE,
};

/* Comes before its snapshot, which is the thread's next of the kind `trigger`. */
struct wire_python_stack {
	struct wire_header header; /* the task is not set */
	__u64 runtime;		   /* where _PyRuntime was taken to be */
	__u64 cframe;		   /* in 3.11, an address in the innermost evaluation's frame */
	__u16 trigger, end;
	__u32 thread_key, count;
	struct wire_python_frame frames[WIRE_PYTHON_FRAMES]; /* innermost first; only `count` */
};

enum wire_python_part {
	WIRE_PYTHON_NAME,
	WIRE_PYTHON_FILE,
	WIRE_PYTHON_LINES,
	WIRE_PYTHON_PARTS
};

/* A piece of one part of a code object. It comes before the first snapshot that needs it. */
struct wire_python_text {
	struct wire_header header; /* the task is not set */
	__u64 code;
	__s32 first_line;
	__u32 offset, size, total;
	__u8 minor, part;
	__u8 width;		       /* of a character */
	char bytes[WIRE_PYTHON_PIECE]; /* only `size` */
};
