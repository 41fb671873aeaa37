#include "shim/opencl/alignment.h"

#include "unit.h"

#define START_NS (1000 * SECOND_NS)

struct device {
	int64_t offset_ns, drift_ppm;
	uint64_t blocked_ns; /* for how long a call blocks after it has queued its command */
	bool gives_no_queued_time;
};

static uint64_t to_device(const struct device *device, uint64_t host_ns)
{
	return host_ns - device->offset_ns +
	       (int64_t)(host_ns - START_NS) * device->drift_ppm / 1000000;
}

/* Runs commands for ten seconds, and returns the worst error of a start after the first 100. */
static int64_t worst_error_ns(struct device device, int64_t offset_ns)
{
	uint64_t seed = 1;
	int64_t worst_ns = 0;

	for (uint64_t i = 0; i < 10000; i++) {
		uint64_t called_ns = START_NS + i * MILLISECOND_NS;
		/* One call in a hundred is preempted before it queues its command. */
		uint64_t queued_ns =
			called_ns + 500 + test_random(&seed) % 2000 + (i % 100 ? 0 : 300000);
		uint64_t start_ns = queued_ns + 5000, end_ns = start_ns + device.blocked_ns + 1000;
		struct device_times times = {
			device.gives_no_queued_time ? 0 : to_device(&device, queued_ns),
			to_device(&device, start_ns), to_device(&device, end_ns)
		};
		struct offset_bounds bounds = alignment_bound(
			times, called_ns, queued_ns + 2000 + device.blocked_ns, end_ns + 10000);

		offset_ns = alignment_fit(offset_ns, bounds);
		assert_true(times.start_ns + offset_ns >= called_ns);
		if (i > 100)
			worst_ns = MAX(worst_ns,
				       labs((int64_t)(times.start_ns + offset_ns - start_ns)));
	}
	return worst_ns;
}

TEST(the_hosts_own_clock_is_exact)
{
	assert_int_equal(worst_error_ns((struct device){ 0 }, 0), 0);
}

TEST(any_offset_is_found_from_either_side)
{
	const int64_t day_ns = 86400 * SECOND_NS;

	assert_in_range(worst_error_ns((struct device){ .offset_ns = -day_ns }, 0), 0, 1000);
	assert_in_range(worst_error_ns((struct device){ .offset_ns = START_NS - 1 }, 0), 0, 1000);
	assert_in_range(worst_error_ns((struct device){ .blocked_ns = 500000 }, day_ns), 0, 1000);
}

TEST(drift_is_followed_both_ways)
{
	for (int64_t ppm = -100; ppm <= 100; ppm += 200) {
		struct device device = { .offset_ns = 12345678, .drift_ppm = ppm };

		assert_in_range(worst_error_ns(device, 0), 0, 2500);
		device.blocked_ns = 500000;
		assert_in_range(worst_error_ns(device, 0), 0, 10500);
	}
}

TEST(a_runtime_with_no_queued_time_is_still_placed)
{
	struct device device = { .offset_ns = -12345678, .gives_no_queued_time = true };

	assert_in_range(worst_error_ns(device, 0), 0, 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_hosts_own_clock_is_exact),
		cmocka_unit_test(any_offset_is_found_from_either_side),
		cmocka_unit_test(drift_is_followed_both_ways),
		cmocka_unit_test(a_runtime_with_no_queued_time_is_still_placed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
