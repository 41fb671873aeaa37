#include "unit.h"

#include "agent/query.h"
#include "base/clock.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

static uint64_t parse(const char *text)
{
	struct moment moment;

	assert_true(moment_parse(text, 0, &moment));
	return moment.ns;
}

/* Asks a live history of a week, in central Europe. */
static void expect(const char *now, const char *since, const char *until, const char *start,
		   uint64_t minutes)
{
	uint64_t now_ns = parse(now);
	struct query_span span, reach = { now_ns - MINUTE_NS * 60 * 24 * 7, now_ns };
	struct moment from, to;
	struct error error;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	assert_true(moment_parse(since, now_ns, &from) && moment_parse(until, now_ns, &to));
	assert_int_equal(query_resolve(&from, &to, reach, now_ns, &span, &error), 0);
	assert_int_equal(span.from_ns, parse(start));
	assert_int_equal(span.to_ns - span.from_ns, minutes * MINUTE_NS);
}

TEST(a_span_is_the_latest_and_may_cross_midnight)
{
	expect("2026-07-01T09:00+02", "03:10", "03:15", "2026-07-01T03:10+02", 5);
	expect("2026-07-01T03:09+02", "03:10", "03:15", "2026-06-30T03:10+02", 5);
	expect("2026-07-01T03:12+02", "03:10", "03:15", "2026-07-01T03:10+02", 5);
	expect("2026-01-01T00:02+01", "23:55", "00:05", "2025-12-31T23:55+01", 10);
	expect("2026-07-01T09:00+02", "yesterday 03:10", "03:15", "2026-06-30T03:10+02", 5);
}

TEST(a_span_keeps_its_length_when_the_clocks_change)
{
	expect("2026-10-25T09:00+01", "02:10", "02:15", "2026-10-25T02:10+01", 5);
	expect("2026-10-26T01:00+01", "02:10", "02:15", "2026-10-25T02:10+01", 5);
	expect("2026-10-25T02:05+01", "02:10", "02:15", "2026-10-25T02:10+02", 5);
	expect("2026-10-25T09:00+01", "01:55", "02:05", "2026-10-25T01:55+02", 10);
	expect("2026-10-25T09:00+01", "2026-10-25T02:10+01", "02:15", "2026-10-25T02:10+01", 5);
	expect("2026-10-25T09:00+01", "09:10", "09:15", "2026-10-24T09:10+02", 5);
	expect("2026-03-29T09:00+02", "01:55", "03:05", "2026-03-29T01:55+01", 10);
	expect("2026-03-29T09:00+02", "01:55", "02:05", "2026-03-29T01:55+01", 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_span_is_the_latest_and_may_cross_midnight),
		cmocka_unit_test(a_span_keeps_its_length_when_the_clocks_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
