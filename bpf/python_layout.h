/* Where one build of CPython keeps what a stack is read from. All offsets and sizes are in bytes.
 */
#pragma once

#include <linux/types.h>

/* Every field of a thread state, frame or code object that is read lies within this much of its
 * start. */
#define PYTHON_HEAD_MOST 512

/* From 3.14, the low bits of a frame's reference to its code are flags. */
#define PYTHON_REFERENCE_FLAGS 3

/* From 3.12, an owner from this up marks the frame that an evaluation keeps on the C stack. */
#define PYTHON_FIRST_ENTRY_OWNER 3

/* The bits of a string's state, after `string_shift`. The kind is the size of a character. */
#define PYTHON_STRING_KIND 7
#define PYTHON_STRING_COMPACT 8
#define PYTHON_STRING_ASCII 16

struct python_layout {
	__u16 minor;

	/* The lists of interpreters, and of each one's thread states. */
	__u16 runtime_interpreters, interpreter_next, interpreter_states;
	__u16 state_size; /* enough for the fields below */
	__u16 state_next;
	__u16 state_id;	       /* higher for each new state; the newest is first in the list */
	__u16 state_base;      /* from 3.15, what `state_frame` holds when there is no frame */
	__u16 state_thread;    /* what pthread_self returns there */
	__u16 state_frame;     /* in 3.11 and 3.12 it leads to a record that has the frame... */
	__u16 cframe_frame;    /* ...here */
	__u16 cframe_previous; /* the record of the next evaluation out */

	__u16 frame_size; /* enough for the fields below */
	__u16 frame_previous, frame_code;
	__u16 frame_instruction; /* a pointer from 3.11; before, a 32-bit index */
	__u16 frame_mark;	 /* a byte: `is_entry` in 3.11, then `owner` */
	__u16 frame_copy; /* 32 bits: which copy of the bytecode it runs; 0 if there is one */

	__u16 code_size; /* enough for the fields below, but for the bytecode */
	__u16 code_name, code_file, code_lines, code_first_line;
	__u16 code_version; /* 32 bits that no other code object had; 0 before 3.12 */
	__u16 code_bytecode;
	__u16 code_copies; /* leads to a count, followed by a pointer to each copy */

	__u16 object_length; /* of a string or of bytes */
	__u16 bytes_data;
	__u16 string_state, string_shift;
	__u16 string_ascii_data, string_data;
};
