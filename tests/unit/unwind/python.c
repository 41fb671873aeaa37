#include "unit.h"

#include "base/common.h"
#include "bpf/python_wire.h"
#include "unwind/python_merge.h"
#include "unwind/python_text.h"

enum {
	FRAME_BYTES = 0x100
};

/* The low bits of addresses on it wrap after the second frame. */
#define STACK (UINT64_C(0x7ffd00000000) - 2 * FRAME_BYTES)

/* A site or function stands for the letter at its index. `E` is the evaluator, and `R` a gap. */
static struct site sites[128];
static const struct unwind_function functions[128];

static bool evaluates(void *context, const struct site *site)
{
	(void)context;
	return site == &sites['E'];
}

static void lay_out(struct unwind_result *walk, const char *native, enum unwind_end end)
{
	walk->end = end;
	walk->count = strlen(native);
	walk->last_sp = STACK + walk->count * FRAME_BYTES;
	for (size_t i = 0; i < walk->count; i++) {
		walk->frames[i] =
			(struct unwind_frame){ UNWIND_SITE, .site = &sites[(int)native[i]] };
		walk->stack_pointers[i] = STACK + (i + (native[i] == 'R')) * FRAME_BYTES;
		if (native[i] == 'R')
			walk->frames[i].kind = UNWIND_RECOVERED;
	}
}

/*
 * All are innermost first. In `python`, a digit after a frame makes it the first of an evaluation,
 * and from 3.12 gives the index of the native frame. A `_` is a frame that is not shown.
 */
static void expect(unsigned minor, const char *native, enum unwind_end end, const char *python,
		   const char *merged, size_t bare)
{
	AUTO_FREE struct unwind_result *walk = malloc(sizeof(*walk));
	struct python_frame frames[16];
	struct python_stack stack = {
		.minor = minor, .was_read = python, .frames = frames, .evaluates = evaluates
	};
	char found[32] = { 0 };

	lay_out(walk, native, end);
	for (const char *next = python; next && *next; next++) {
		if (*next > '9') {
			frames[stack.count++] =
				(struct python_frame){ *next == '_' ? NULL : &functions[(int)*next],
						       1, 0 };
			continue;
		}
		frames[stack.count - 1].entry =
			(uint32_t)(STACK + (size_t)(*next - '0') * FRAME_BYTES + 9);
		if (!stack.cframe)
			stack.cframe = frames[stack.count - 1].entry;
	}
	assert_int_equal(python_merge(&stack, walk), bare);
	for (size_t i = 0; i < walk->count; i++)
		found[i] = (char)(walk->frames[i].kind != UNWIND_PYTHON
					  ? walk->frames[i].site - sites
					  : walk->frames[i].function - functions);
	assert_string_equal(found, merged);
}

TEST(each_evaluation_gives_way_to_its_frames)
{
	expect(10, "AEBEC", UNWIND_WHOLE, "a1b3", "AaBbC", 0);
	expect(11, "AEBEC", UNWIND_WHOLE, "ab1cd3", "AabBcdC", 0);
	expect(13, "AEBEC", UNWIND_WHOLE, "a_b1cd3", "AabBcdC", 0);
}

TEST(an_evaluation_that_is_starting_takes_no_frames_from_its_callers)
{
	for (unsigned minor = 9; minor <= 15; minor++)
		expect(minor, "EAEBEC", UNWIND_WHOLE, "a2b4", "AaBbC", 0);
	expect(12, "ABCDEFEG", UNWIND_WHOLE, "_4a6", "ABCDFaG", 0);
}

TEST(frames_beyond_a_cut_follow_it)
{
	expect(9, "AEB", UNWIND_TOO_LARGE, "a1b3c5", "AaBbc", 0);
	expect(14, "A", UNWIND_NO_RULE, "ab4c7", "Aabc", 0);
}

TEST(frames_that_no_evaluation_runs_stay_inside_the_threads_entry)
{
	expect(10, "AEB", UNWIND_WHOLE, "a1b1", "AabB", 0);
}

TEST(frames_of_another_thread_are_left_out)
{
	expect(12, "AB", UNWIND_WHOLE, "a7", "AB", 1);
}

TEST(frames_whose_evaluations_were_passed_over_go_in_the_gap)
{
	expect(14, "ARBEC", UNWIND_WHOLE, "a1b1c3", "ARabBcC", 0);
	expect(10, "EARB", UNWIND_WHOLE, "a0b2c2", "aARbcB", 0);
}

TEST(evaluations_without_frames_stay_and_are_counted)
{
	expect(12, "EAEB", UNWIND_WHOLE, NULL, "EAEB", 2);
	expect(12, "EAEB", UNWIND_WHOLE, "a0", "aAEB", 1);
	/* A greenlet's frames lie on its parent's native stack, but its chain ends. */
	expect(10, "EAEBEC", UNWIND_WHOLE, "a0", "aAEBEC", 2);
}

TEST(a_stack_that_grows_too_deep_keeps_its_innermost_frames)
{
	AUTO_FREE struct unwind_result *walk = malloc(sizeof(*walk));
	struct python_frame frames[WIRE_PYTHON_FRAMES];
	struct python_stack stack = {
		.minor = 13, .count = ARRAY_SIZE(frames), .frames = frames, .evaluates = evaluates
	};
	char native[UNWIND_MOST_FRAMES + 1] = "AE";

	memset(native + 2, 'B', UNWIND_MOST_FRAMES - 2);
	lay_out(walk, native, UNWIND_WHOLE);
	for (size_t i = 0; i < stack.count; i++)
		frames[i] = (struct python_frame){ functions, i + 1, 0 };
	python_merge(&stack, walk);
	assert_int_equal(walk->end, UNWIND_TOO_DEEP);
	assert_int_equal(walk->count, UNWIND_MOST_FRAMES);
	assert_int_equal(walk->frames[WIRE_PYTHON_FRAMES].line, WIRE_PYTHON_FRAMES);
	assert_ptr_equal(walk->frames[UNWIND_MOST_FRAMES - 1].site, &sites['B']);
}

static void expect_text(const void *bytes, size_t size, unsigned width, const char *expected)
{
	AUTO_FREE char *text = python_text_decode(bytes, size, width);

	assert_string_equal(text, expected);
}

TEST(strings_of_each_width_become_utf8)
{
	expect_text("a\xe9\0", 3, 1, "aé?");
	expect_text((uint16_t[]){ 0x8ba1, 0xdcc3, 0xdca9, 0xd800 }, 8, 2, "计é?");
	expect_text((uint32_t[]){ 0x1f40d, 0x110000 }, 8, 4, "🐍?");
	assert_null(python_text_decode("abc", 3, 3));
}

TEST(any_bytes_can_be_decoded)
{
	uint64_t seed = 4;

	for (unsigned round = 0; round < 3000; round++) {
		size_t size = test_random(&seed) % 64;
		AUTO_FREE uint8_t *bytes = malloc(size + !size);
		struct python_lines lines = { .first_line = 1 };

		for (size_t i = 0; i < size; i++)
			bytes[i] = test_random(&seed);
		free(python_text_decode(bytes, size, 1 << round % 3));
		assert_true(python_lines_decode(&lines, 9 + round % 3, bytes, size));
		for (size_t i = 1; i < lines.list.count; i++)
			assert_true(lines.list.items[i - 1].end < lines.list.items[i].end);
		assert_int_equal(python_lines_find(&lines, -2), 1);
		free(lines.list.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_evaluation_gives_way_to_its_frames),
		cmocka_unit_test(an_evaluation_that_is_starting_takes_no_frames_from_its_callers),
		cmocka_unit_test(frames_beyond_a_cut_follow_it),
		cmocka_unit_test(frames_that_no_evaluation_runs_stay_inside_the_threads_entry),
		cmocka_unit_test(frames_of_another_thread_are_left_out),
		cmocka_unit_test(frames_whose_evaluations_were_passed_over_go_in_the_gap),
		cmocka_unit_test(evaluations_without_frames_stay_and_are_counted),
		cmocka_unit_test(a_stack_that_grows_too_deep_keeps_its_innermost_frames),
		cmocka_unit_test(strings_of_each_width_become_utf8),
		cmocka_unit_test(any_bytes_can_be_decoded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
