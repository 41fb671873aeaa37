#include "shim/ranges.h"

#include "unit.h"

static void assert_open(struct ranges *ranges, const char *expected)
{
	char text[RANGES_TEXT_SIZE + 1] = "";

	ranges_sweep(ranges);
	for (size_t i = 0; i + 1 < ranges->text_size; i++)
		text[i] = ranges->text[i] ?: ' ';
	assert_string_equal(text, expected);
}

TEST(each_domain_nests_on_its_own)
{
	struct ranges ranges = { 0 };
	int domain;

	assert_int_equal(ranges_push(&ranges, NULL, NULL, "a"), 0);
	assert_int_equal(ranges_push(&ranges, &domain, "lib", "b"), 0);
	assert_int_equal(ranges_push(&ranges, NULL, NULL, "c"), 1);
	assert_open(&ranges, "a lib:b c");
	assert_int_equal(ranges_pop(&ranges, &domain), 0);
	assert_int_equal(ranges_pop(&ranges, &domain), -1);
	assert_open(&ranges, "a c");
}

TEST(old_ticket_ends_no_later_range)
{
	struct ranges ranges = { 0 };
	uint64_t first = ranges_start(&ranges, NULL, "first"), second;

	ranges_end(&ranges, first);
	second = ranges_start(&ranges, NULL, "second");
	ranges_end(&ranges, first);
	assert_int_equal(ranges_pop(&ranges, NULL), -1);
	assert_open(&ranges, "second");
	ranges_clear(&ranges);
	ranges_start(&ranges, NULL, "third");
	ranges_end(&ranges, second);
	assert_open(&ranges, "third");
}

TEST(names_that_do_not_fit_still_count_as_levels)
{
	struct ranges ranges = { 0 };
	char name[1000] = "";

	memset(name, 'x', sizeof(name) - 1);
	ranges_push(&ranges, NULL, NULL, "outer");
	for (int level = 1; level < 40; level++)
		assert_int_equal(ranges_push(&ranges, NULL, name, name), level);
	assert_int_equal(ranges_start(&ranges, name, name), 0);
	for (int level = 39; level > 0; level--)
		assert_int_equal(ranges_pop(&ranges, NULL), level);
	assert_open(&ranges, "outer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_domain_nests_on_its_own),
		cmocka_unit_test(old_ticket_ends_no_later_range),
		cmocka_unit_test(names_that_do_not_fit_still_count_as_levels),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
