#include "agent/blame.h"

#include "base/clock.h"
#include "base/common.h"
#include "unit.h"

#include <sys/sysmacros.h>

#define MINUTE_NS (60 * NS_PER_SECOND)

static struct blame blame;
static struct suspect_board board;

static int reset(void **state)
{
	(void)state;
	memset(&blame, 0, sizeof(blame));
	memset(&board, 0, sizeof(board));
	return 0;
}

static void read_file(size_t slot, uint64_t device, uint64_t inode)
{
	board.slots[slot].turn = ++board.turns;
	board.slots[slot].file = (struct suspect){ device, inode, 7, "/app" };
}

static unsigned looks_until_hung(uint64_t now_ns)
{
	unsigned looks = 0;

	while (looks < 1000 && !blame_look(&blame, &board, now_ns))
		looks++;
	return looks;
}

TEST(crash_is_blamed_on_the_file_of_the_thread_that_crashed)
{
	read_file(0, 1, 10);
	read_file(1, 1, 11);
	board.crashed = board.slots[1].crashed = true;
	blame_death(&blame, &board, 0);
	assert_int_equal(blame.count, 1);
	assert_int_equal(blame.files[0].file.inode, 11);
}

TEST(crash_outside_any_file_blames_none)
{
	read_file(0, 1, 10);
	board.crashed = true;
	blame_death(&blame, &board, 0);
	assert_int_equal(blame.count, 0);
}

TEST(busy_worker_has_not_hung)
{
	for (int i = 0; i < 10 * BLAME_PATIENCE; i++) {
		read_file(0, 1, 10);
		assert_false(blame_look(&blame, &board, 0));
	}
	board.slots[0].slow = true;
	assert_int_equal(looks_until_hung(0) + 1, BLAME_SLOW_PATIENCE);
}

TEST(file_that_hangs_again_is_left_alone_for_longer)
{
	static const unsigned minutes[] = { 10, 40, 160, 640, 1440, 1440 };

	for (size_t i = 0; i < ARRAY_SIZE(minutes); i++) {
		read_file(0, 1, 10);
		assert_int_equal(looks_until_hung(0), BLAME_PATIENCE);
		assert_int_equal(blame_count(&blame, minutes[i] * MINUTE_NS - 1), 1);
		assert_int_equal(blame_count(&blame, minutes[i] * MINUTE_NS), 0);
	}
}

TEST(second_hang_sets_a_network_mount_aside_but_not_a_disk)
{
	for (int i = 0; i < 4; i++) {
		read_file(0, makedev(i < 2 ? 8 : 0, 50), 10 + i);
		looks_until_hung(0);
		assert_int_equal(blame.files[i].whole_device, i == 3);
	}
}

TEST(list_is_bounded_and_takes_a_path_with_no_end)
{
	char note[BLAME_NOTE_SIZE];

	for (int i = 0; i < 3 * BLAME_MOST_FILES; i++) {
		read_file(0, 1, i);
		memset(board.slots[0].file.path, 'x', SUSPECT_PATH_SIZE);
		blame_death(&blame, &board, i);
	}
	assert_int_equal(blame.count, BLAME_MOST_FILES);
	for (size_t i = 0; i < blame.count; i++)
		assert_true(blame.files[i].file.inode >= 2 * BLAME_MOST_FILES);
	blame_describe(&blame, 0, note);
	assert_int_equal(strspn(note, "x"), SUSPECT_PATH_SIZE - 1);
}

TEST(file_is_read_again_once_it_changes_or_its_time_is_up)
{
	static struct set_aside entry = { { 1, 10, 7, "/app" }, false, UINT64_MAX };

	suspect_start(NULL, &entry, 1);
	assert_true(suspect_is_set_aside(2, 10, 7, "/app"));
	assert_false(suspect_is_set_aside(1, 10, 8, "/app"));
	entry.until_ns = 1;
	assert_false(suspect_is_set_aside(1, 10, 7, "/app"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(crash_is_blamed_on_the_file_of_the_thread_that_crashed,
				       reset),
		cmocka_unit_test_setup(crash_outside_any_file_blames_none, reset),
		cmocka_unit_test_setup(busy_worker_has_not_hung, reset),
		cmocka_unit_test_setup(file_that_hangs_again_is_left_alone_for_longer, reset),
		cmocka_unit_test_setup(second_hang_sets_a_network_mount_aside_but_not_a_disk,
				       reset),
		cmocka_unit_test_setup(list_is_bounded_and_takes_a_path_with_no_end, reset),
		cmocka_unit_test(file_is_read_again_once_it_changes_or_its_time_is_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
