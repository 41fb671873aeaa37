#include "unit.h"

#include "unwind/walk.h"

static struct unwind_result result;

/* A frame for each letter, innermost first: `g` was left by a guess. Repeats them up to `count`. */
static void mark(const char *pattern, size_t count)
{
	result.end = UNWIND_WHOLE;
	result.count = count;
	for (size_t i = 0; i < count; i++) {
		result.frames[i] = (struct unwind_frame){
			UNWIND_ANONYMOUS, pattern[i % strlen(pattern)] == 'g' ? WALK_GUESSED : 0,
			.address = i
		};
		result.stack_pointers[i] = result.last_sp = i;
	}
	walk_add_marks(&result);
}

/* `M` is a mark, which has no part of the stack. */
static void assert_frames(const char *pattern, size_t count)
{
	assert_int_equal(result.count, count);
	for (size_t i = 0, next = 0; i < count; i++) {
		bool is_mark = pattern[i % strlen(pattern)] == 'M';

		assert_int_equal(result.frames[i].kind,
				 is_mark ? UNWIND_RECOVERED : UNWIND_ANONYMOUS);
		assert_int_equal(result.stack_pointers[i], next);
		if (!is_mark)
			assert_int_equal(result.frames[i].address, next++);
	}
}

TEST(each_run_of_guesses_gets_one_mark_outside_it)
{
	mark("ggg.g..", 7);
	assert_frames("...M..M..", 9);
	assert_int_equal(result.end, UNWIND_WHOLE);
}

TEST(marks_that_overfill_a_walk_cut_it)
{
	mark("g.", UNWIND_MOST_FRAMES);
	assert_frames(".M.", UNWIND_MOST_FRAMES - 1);
	assert_int_equal(result.end, UNWIND_TOO_DEEP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_run_of_guesses_gets_one_mark_outside_it),
		cmocka_unit_test(marks_that_overfill_a_walk_cut_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
