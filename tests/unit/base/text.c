#include "unit.h"

#include "base/clock.h"
#include "base/common.h"
#include "base/text.h"

TEST(hostile_bytes_become_question_marks)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9 <&> \xf0\x9f\x94\xa5", "caf\xc3\xa9 <&> \xf0\x9f\x94\xa5" },
		{ "\x1b[2J\n\x7f", "?[2J??" },
		{ "cut \xe2\x82", "cut ??" },
		{ "\xc2\x9b \xc0\xaf \xed\xa0\x80 \xef\xbf\xbf", "?? ?? ??? ???" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text = strdup(cases[i][0]);

		text_sanitize(text);
		assert_string_equal(text, cases[i][1]);
	}
}

TEST(durations_are_read_exactly)
{
	static const char *const bad[] = { "", "s", "-1", "1x", "1.2.3", "1e3", "99999999999d" };
	uint64_t ns = 0;

	assert_true(duration_parse("10", &ns) && ns == 10 * NS_PER_SECOND);
	assert_true(duration_parse("2.000000001s", &ns) && ns == 2 * NS_PER_SECOND + 1);
	assert_true(duration_parse("500ms", &ns) && ns == 500 * NS_PER_MS);
	assert_true(duration_parse(".5h", &ns) && ns == 1800 * NS_PER_SECOND);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(duration_parse(bad[i], &ns));
}

TEST(numbers_are_read_strictly)
{
	static const char *const bad[] = {
		"", "-5", " 5", "5 ", "0", "11", "18446744073709551621"
	};
	uint64_t number = 0;

	assert_true(text_to_number("10", 1, 10, &number) && number == 10);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(text_to_number(bad[i], 1, 10, &number));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hostile_bytes_become_question_marks),
		cmocka_unit_test(durations_are_read_exactly),
		cmocka_unit_test(numbers_are_read_strictly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
