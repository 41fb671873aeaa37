#include "gpu/device_clock.h"

#include "base/clock.h"
#include "unit.h"

#define BOOT_NS (200000 * NS_PER_SECOND)
#define LEAD_NS (1700000000 * NS_PER_SECOND)
#define TICK_NS (100 * NS_PER_MS)

/* A batch at `time_ns` on the kernel's clock, whose probe takes `delay_ns` to fire. */
static void tell(struct device_clock *clock, uint64_t time_ns, uint64_t device_ns,
		 int64_t namespace_ns, uint64_t delay_ns)
{
	struct batch_header header = { .device_clock_ns = device_ns,
				       .host_clock_ns = time_ns + namespace_ns,
				       .sent_ns = time_ns + namespace_ns };

	device_clock_update(clock, &header, time_ns + delay_ns);
}

static void assert_converts(const struct device_clock *clock, uint64_t device_ns,
			    uint64_t expected_ns, uint64_t tolerance_ns)
{
	uint64_t time_ns = 0;

	assert_true(device_clock_convert(clock, device_ns, &time_ns));
	assert_in_range(time_ns, expected_ns - tolerance_ns, expected_ns + tolerance_ns);
}

TEST(delay_of_the_probe_moves_nothing)
{
	struct device_clock clock = { 0 };

	tell(&clock, BOOT_NS, LEAD_NS, 0, 5 * NS_PER_MS);
	assert_converts(&clock, LEAD_NS - 1234, BOOT_NS - 1234, 0);
}

TEST(time_namespace_is_undone)
{
	for (int64_t sign = -1; sign <= 1; sign += 2) {
		struct device_clock clock = { 0 };
		int64_t namespace_ns = sign * 5000 * (int64_t)NS_PER_SECOND;

		tell(&clock, BOOT_NS, LEAD_NS, namespace_ns, 9 * NS_PER_MS);
		tell(&clock, BOOT_NS + TICK_NS, LEAD_NS + TICK_NS, namespace_ns, 1000);
		assert_converts(&clock, LEAD_NS + 50, BOOT_NS + 50, 1000);
	}
}

TEST(noise_in_the_readings_moves_nothing)
{
	struct device_clock clock = { 0 };

	for (uint64_t tick = 0; tick < 9; tick++) {
		tell(&clock, BOOT_NS + tick * TICK_NS, LEAD_NS + tick * TICK_NS + tick % 3 * 400, 0,
		     0);
		assert_converts(&clock, LEAD_NS + tick * TICK_NS - 9, BOOT_NS + tick * TICK_NS - 9,
				0);
	}
}

TEST(drift_is_followed_through_a_flood_of_batches)
{
	struct device_clock clock = { 0 };

	for (uint64_t ns = 0; ns <= 2 * NS_PER_SECOND; ns += NS_PER_MS)
		tell(&clock, BOOT_NS + ns, LEAD_NS + ns + ns / 2000, 0, 0);
	for (uint64_t ns = 0; ns < 2 * NS_PER_SECOND; ns += 7777777)
		assert_converts(&clock, LEAD_NS + ns + ns / 2000, BOOT_NS + ns, 2000);
}

TEST(times_on_both_sides_of_a_step_stay_in_place)
{
	const int64_t steps_ns[] = { 3600000000000, -3600000000000, 800000000, -800000000 };

	for (size_t i = 0; i < 4; i++) {
		struct device_clock clock = { 0 };
		uint64_t after_ns = LEAD_NS + steps_ns[i];

		for (uint64_t tick = 0; tick < 4; tick++)
			tell(&clock, BOOT_NS + tick * TICK_NS,
			     (tick < 2 ? LEAD_NS : after_ns) + tick * TICK_NS, 0, 0);
		for (uint64_t ns = 0; ns < 3 * TICK_NS; ns += NS_PER_MS)
			assert_converts(&clock, (ns < 150 * NS_PER_MS ? LEAD_NS : after_ns) + ns,
					BOOT_NS + ns, 0);
	}
}

TEST(impossible_times_are_refused)
{
	struct device_clock clock = { 0 };
	uint64_t time_ns = 7;

	assert_false(device_clock_convert(&clock, LEAD_NS, &time_ns));
	tell(&clock, BOOT_NS, LEAD_NS, 0, 0);
	assert_false(device_clock_convert(&clock, 0, &time_ns));
	assert_false(device_clock_convert(&clock, 12345, &time_ns));
	assert_false(device_clock_convert(&clock, LEAD_NS + 2 * NS_PER_SECOND, &time_ns));
	assert_false(device_clock_convert(&clock, LEAD_NS - BOOT_NS / 2, &time_ns));
	assert_int_equal(time_ns, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(delay_of_the_probe_moves_nothing),
		cmocka_unit_test(time_namespace_is_undone),
		cmocka_unit_test(noise_in_the_readings_moves_nothing),
		cmocka_unit_test(drift_is_followed_through_a_flood_of_batches),
		cmocka_unit_test(times_on_both_sides_of_a_step_stay_in_place),
		cmocka_unit_test(impossible_times_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
