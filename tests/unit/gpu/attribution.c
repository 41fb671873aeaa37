#include "unit.h"

#include "base/clock.h"
#include "gpu/attribution.h"

/* Attribution treats stacks and frames as bare numbers. Thread n belongs to process n. */
enum {
	SITE_A = 10,
	SITE_B,
	SITE_C,
};

struct work {
	uint32_t stack;
	double probability;
	uint64_t duration_ns, time_ns;
	uint32_t thread, launch_class, ranges, frame;
};

static struct profile *begin(void)
{
	struct profile *profile = profile_new();

	assert_true(array_push(&profile->threads, (struct profile_thread){ .process = 1 }));
	return profile;
}

static void add(struct profile *profile, struct work work, unsigned count)
{
	struct profile_launch launch = { work.time_ns,	    0,
					 work.thread,	    0,
					 work.launch_class, work.stack,
					 work.ranges,	    work.probability };
	struct attributed_operation row = { .operation = { .duration_ns = work.duration_ns,
							   .frame = work.frame,
							   .thread = work.thread } };

	while (count--) {
		row.operation.launch = profile->launches.count;
		assert_true(array_push(&profile->launches, launch));
		assert_true(array_push(&profile->operations, row));
	}
}

/* The time that a stack has beyond that of its own sampled launches. */
static uint64_t gained_ns(struct profile *profile, uint32_t stack)
{
	struct error error;
	uint64_t sum = 0;

	assert_int_equal(gpu_attribute(profile, &error), 0);
	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct attributed_operation *row = &profile->operations.items[i];

		if (row->stack == stack && row->estimated == (stack != 0))
			sum += row->operation.duration_ns;
	}
	return sum;
}

#define WORK(site, p, ns, ...)                                                                     \
	((struct work){ .stack = (site), .probability = (p), .duration_ns = (ns), __VA_ARGS__ })

TEST(unsampled_time_is_shared_by_duration_and_odds)
{
	struct profile *profile = begin();

	add(profile, WORK(SITE_A, 0.5, 120), 1); /* 120 x 1 */
	add(profile, WORK(SITE_B, 0.2, 70), 1);	 /* 70 x 4 */
	add(profile, WORK(SITE_C, 1, 100), 50);	 /* stands for nothing */
	add(profile, WORK(0, 0.3, 100), 1000);
	assert_in_range(gained_ns(profile, SITE_A), 29700, 30300);
	assert_int_equal(gained_ns(profile, SITE_A) + gained_ns(profile, SITE_B), 100000);
	profile_free(profile);
}

TEST(no_stack_is_borrowed_from_another_class_or_process)
{
	struct profile *profile = begin();

	add(profile, WORK(SITE_A, 0.5, 100), 1);
	add(profile, WORK(0, 0.5, 100, .launch_class = 1), 1);
	add(profile, WORK(0, 0.5, 101, .thread = 1), 1);
	add(profile, WORK(0, 0.5, 102), 1);
	profile->operations.items[3].operation.launch = 0;
	assert_int_equal(gained_ns(profile, 0), 303);
	profile_free(profile);
}

TEST(the_closest_lender_is_preferred)
{
	static const struct work others[] = {
		{ .duration_ns = 100, .time_ns = 5 * NS_PER_SECOND },
		{ .duration_ns = 100, .ranges = 1 },
		{ .duration_ns = 100, .frame = 1 },
		{ .duration_ns = 100000 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct profile *profile = begin();
		struct work other = others[i];

		other.probability = 0.5;
		add(profile, other, 10);
		other.stack = SITE_B;
		add(profile, other, 1);
		add(profile, WORK(SITE_A, 0.5, 100), 5);
		add(profile, WORK(0, 0.5, 100), 30);
		assert_int_equal(gained_ns(profile, SITE_A), 3000);
		assert_int_equal(gained_ns(profile, SITE_B), 10 * other.duration_ns);
		profile_free(profile);
	}
}

TEST(the_opening_burst_lends_only_when_nothing_else_can)
{
	struct profile *profile = begin();

	add(profile, WORK(SITE_A, 1, 100), 10);
	add(profile, WORK(0, 0.01, 100), 10);
	assert_int_equal(gained_ns(profile, SITE_A), 1000);
	add(profile, WORK(SITE_B, 0.01, 100, .time_ns = 3 * NS_PER_SECOND), 1);
	assert_int_equal(gained_ns(profile, SITE_B), 1000);
	profile_free(profile);
}

TEST(sites_of_very_different_sizes_keep_their_time)
{
	static const uint64_t sizes_ns[] = { 2000, 40000, 3000000 };
	struct profile *profile = begin();
	uint64_t seed = 1, unsampled_ns[3] = { 0 };

	for (uint64_t i = 0; i < 200000; i++) {
		unsigned draw = test_random(&seed) % 200, site = (draw < 20) + (draw < 1);
		uint64_t duration_ns = sizes_ns[site] * (80 + test_random(&seed) % 40) / 100;
		bool sampled = (test_random(&seed) >> 32) % 100 == 0;

		add(profile,
		    WORK(sampled ? SITE_A + site : 0, 0.01, duration_ns, .time_ns = i * 50000), 1);
		unsampled_ns[site] += sampled ? 0 : duration_ns;
	}
	for (unsigned site = 0; site < 3; site++)
		assert_in_range(gained_ns(profile, SITE_A + site), unsampled_ns[site] * 0.98,
				unsampled_ns[site] * 1.02);
	profile_free(profile);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unsampled_time_is_shared_by_duration_and_odds),
		cmocka_unit_test(no_stack_is_borrowed_from_another_class_or_process),
		cmocka_unit_test(the_closest_lender_is_preferred),
		cmocka_unit_test(the_opening_burst_lends_only_when_nothing_else_can),
		cmocka_unit_test(sites_of_very_different_sizes_keep_their_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
