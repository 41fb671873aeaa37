#include "unit.h"

#include "base/clock.h"
#include "base/common.h"
#include "profile/moment.h"

#define NOON_NS (1767268800 * NS_PER_SECOND) /* 2026-01-01T12:00:00Z */

/* Seconds after noon in UTC, for a profile from 23:00 to 01:00 in a zone two hours ahead. */
static double resolve(const char *text)
{
	const uint64_t hour_ns = 3600 * NS_PER_SECOND;
	struct moment moment;

	setenv("TZ", "XXX-2", 1);
	tzset();
	assert_true(moment_parse(text, NOON_NS, &moment));
	return (int64_t)(moment_resolve(&moment, NOON_NS + 9 * hour_ns, NOON_NS + 11 * hour_ns) -
			 NOON_NS) /
	       1e9;
}

TEST(each_spelling_names_its_instant)
{
	assert_true(resolve("2.5s") == 9 * 3600 + 2.5);
	assert_true(resolve("-10m") == -600);
	assert_true(resolve("2026-01-01T12:00:01.25Z") == 1.25);
	assert_true(resolve("2026-01-01t12:00:01,25z") == 1.25);
	assert_true(resolve("2026-01-01T06:30-05:30") == 0);
	assert_true(resolve("2026-01-01 13:00:00 +0100") == 0);
	assert_true(resolve("2026-01-01 14:00") == 0);
	assert_true(resolve("2026-01-02") == 10 * 3600);
	assert_true(resolve("2026-01-01 12:00:01 UTC") == 1);
	assert_true(resolve("20260101T120001Z") == 1);
	assert_true(resolve("20260101T1401") == 60);
	assert_true(resolve("now") == 0);
	assert_true(resolve("today") == -14 * 3600);
	assert_true(resolve("yesterday 14:00:01") == -24 * 3600 + 1);
}

TEST(a_time_of_day_falls_on_the_nearest_day)
{
	assert_true(resolve("23:30") == 9.5 * 3600);
	assert_true(resolve("00:30:00.5") == 10.5 * 3600 + 0.5);
	assert_true(resolve("22:00") == 8 * 3600);
	assert_true(resolve("2:00") == 12 * 3600);
}

TEST(other_texts_are_refused)
{
	static const char *const bad[] = {
		"",
		"-",
		"soon",
		"24:00",
		"12:",
		"12:00:",
		"2026-02-30",
		"2026-01-01T",
		"9999-01-01",
		"2026-01-01T12:00Zx",
		"20260230T1200",
		"2026011T1200",
		"20260101T120",
		"yesterdays",
		"today 25:00",
	};
	struct moment moment;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(moment_parse(bad[i], NOON_NS, &moment));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_names_its_instant),
		cmocka_unit_test(a_time_of_day_falls_on_the_nearest_day),
		cmocka_unit_test(other_texts_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
