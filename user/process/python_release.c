#include "process/python_release.h"

#include <stddef.h>

/* Free-threaded builds have a longer head on every object. */
#define OBJECTS(extra)                                                                             \
	.object_length = 16 + (extra), .bytes_data = 32 + (extra), .string_state = 32 + (extra)

#define OLD_STRINGS .string_shift = 2, .string_ascii_data = 48, .string_data = 72
#define STRINGS(extra, shift)                                                                      \
	.string_shift = (shift), .string_ascii_data = 40 + (extra), .string_data = 56 + (extra)

#define BEFORE_3_11                                                                                \
	OBJECTS(0), OLD_STRINGS, .runtime_interpreters = 32, .interpreter_states = 8,              \
				 .state_size = 264, .state_next = 8, .state_id = 256,              \
				 .state_thread = 176, .state_frame = 24, .frame_previous = 24,     \
				 .frame_code = 32, .code_size = 128, .code_name = 112,             \
				 .code_file = 104, .code_lines = 120, .code_first_line = 40

#define FROM_3_12(extra, bytecode)                                                                 \
	OBJECTS(extra), .state_next = 8, .frame_previous = 8, .frame_instruction = 56,             \
			.code_name = 128 + (extra), .code_file = 112 + (extra),                    \
			.code_lines = 136 + (extra), .code_first_line = 68 + (extra),              \
			.code_version = 92 + (extra), .code_size = (bytecode),                     \
			.code_bytecode = (bytecode)

#define STATE_3_13 .state_size = 232, .state_id = 224, .state_thread = 152, .state_frame = 72
#define STATE_3_15                                                                                 \
	.state_size = 256, .state_id = 248, .state_thread = 176, .state_frame = 72, .state_base = 80

#define FRAME_3_13 .frame_size = 72, .frame_mark = 70
#define FRAME_3_14 .frame_size = 80, .frame_mark = 74
#define FRAME_3_14_FREE .frame_size = 80, .frame_mark = 78, .frame_copy = 72, .code_copies = 224

#define PUBLISHED .published = { 40, 64, 72 }

static const struct python_release releases[] = {
	{ .layout = { 9, BEFORE_3_11, .frame_size = 108, .frame_instruction = 104 } },
	{ .layout = { 10, BEFORE_3_11, .frame_size = 100, .frame_instruction = 96 } },
	{ .layout = { 11,
		      OBJECTS(0),
		      OLD_STRINGS,
		      .runtime_interpreters = 40,
		      .interpreter_states = 16,
		      .state_size = 248,
		      .state_next = 8,
		      .state_id = 240,
		      .state_thread = 152,
		      .state_frame = 56,
		      .cframe_frame = 8,
		      .cframe_previous = 16,
		      .frame_size = 72,
		      .frame_previous = 48,
		      .frame_code = 32,
		      .frame_instruction = 56,
		      .frame_mark = 68,
		      .code_size = 184,
		      .code_name = 128,
		      .code_file = 112,
		      .code_lines = 136,
		      .code_first_line = 72,
		      .code_bytecode = 184 } },
	{ .layout = { 12, FROM_3_12(0, 192), STRINGS(0, 2), FRAME_3_13, .runtime_interpreters = 40,
		      .interpreter_states = 72, .state_size = 232, .state_id = 224,
		      .state_thread = 136, .cframe_previous = 8, .state_frame = 56 } },
	{ false, { 13, FROM_3_12(0, 200), STRINGS(0, 2), STATE_3_13, FRAME_3_13 }, PUBLISHED },
	{ true, { 13, FROM_3_12(16, 216), STRINGS(16, 2), STATE_3_13, FRAME_3_13 }, PUBLISHED },
	{ false, { 14, FROM_3_12(0, 208), STRINGS(0, 2), STATE_3_13, FRAME_3_14 }, PUBLISHED },
	{ true,
	  { 14, FROM_3_12(16, 232), STRINGS(16, 8), STATE_3_13, FRAME_3_14_FREE },
	  PUBLISHED },
	{ false, { 15, FROM_3_12(0, 208), STRINGS(0, 2), STATE_3_15, FRAME_3_14 }, PUBLISHED },
	{ true,
	  { 15, FROM_3_12(16, 232), STRINGS(16, 8), STATE_3_15, FRAME_3_14_FREE },
	  PUBLISHED },
};

const struct python_release *python_release_find(unsigned minor, bool free_threaded)
{
	for (size_t i = 0; i < sizeof(releases) / sizeof(releases[0]); i++)
		if (releases[i].layout.minor == minor && releases[i].free_threaded == free_threaded)
			return &releases[i];
	return NULL;
}
