#include "agent/health.h"

#include "unit.h"

#define SECONDS(count) ((count)*NS_PER_SECOND)

static const char *check_after_commit(struct health *health, struct agent_status *status,
				      int second)
{
	status->alive_ns = status->stored_ns = SECONDS(second);
	return health_check(health, status, SECONDS(second));
}

TEST(an_idle_machine_is_healthy_once_recording_has_begun)
{
	struct agent_status status = { 0 };
	struct health health = { 0 };

	assert_string_equal(health_check(&health, &status, SECONDS(1)),
			    "recording has not started yet");
	for (int second = 2; second < 1000; second += 4)
		assert_null(check_after_commit(&health, &status, second));
}

TEST(a_stalled_loop_and_a_full_disk_are_told_apart)
{
	struct agent_status status = { 0 };
	struct health health = { 0 };

	assert_null(check_after_commit(&health, &status, 100));
	assert_null(health_check(&health, &status, SECONDS(109)));
	assert_string_equal(health_check(&health, &status, SECONDS(111)), "recording has stopped");
	status.alive_ns = SECONDS(112);
	assert_string_equal(health_check(&health, &status, SECONDS(112)),
			    "the history cannot be written");
	assert_null(check_after_commit(&health, &status, 113));
}

TEST(a_commit_just_after_the_clock_was_read_counts)
{
	struct agent_status status = { .alive_ns = SECONDS(51), .stored_ns = SECONDS(51) };

	assert_null(health_check(&(struct health){ 0 }, &status, SECONDS(50)));
}

TEST(losing_some_samples_passes_and_losing_all_fails)
{
	struct agent_status status = { 0 };
	struct health health = { 0 };

	for (int second = 100; second <= 160; second += 4) {
		status.samples += second <= 140;
		status.losses[LOSS_RING_FULL] += 50;
		assert_int_equal(check_after_commit(&health, &status, second) != NULL,
				 second > 150);
	}
	assert_null(check_after_commit(&health, &status, 171));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_machine_is_healthy_once_recording_has_begun),
		cmocka_unit_test(a_stalled_loop_and_a_full_disk_are_told_apart),
		cmocka_unit_test(a_commit_just_after_the_clock_was_read_counts),
		cmocka_unit_test(losing_some_samples_passes_and_losing_all_fails),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
