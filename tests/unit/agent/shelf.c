#include "agent/shelf.h"

#include "base/clock.h"
#include "unit.h"

#include <fcntl.h>

#define HOUR_NS ((int64_t)(3600 * NS_PER_SECOND))
#define FIRST_NS (480000 * HOUR_NS)

enum {
	HOURS = 10,
	RETAINED_HOURS = 3
};

static struct shelf_moment moment(int hour, int64_t step_ns)
{
	return (struct shelf_moment){ FIRST_NS + hour * HOUR_NS + step_ns, hour * HOUR_NS };
}

static void add_file(struct shelf *shelf, struct shelf_moment now)
{
	assert_int_equal(shelf_create(shelf, now.wall_ns, now.wall_ns + HOUR_NS), 0);
	assert_int_equal(truncate(shelf->path, 2L * HISTORY_BARE_BYTES), 0);
	shelf_keep(shelf, now);
	shelf_prune(shelf, now);
}

/* Writes a file an hour, the last ones with a stepped clock. Returns how many are left. */
static size_t count_kept(int64_t step_ns, int stepped_hours)
{
	char path[] = "/tmp/stackfuse-shelf-XXXXXX";
	AUTO_CLOSE int folder = open(mkdtemp(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct shelf shelf = { .folder = folder,
			       .limits = { RETAINED_HOURS * HOUR_NS, UINT64_MAX },
			       .started = moment(0, 0) };
	struct history_list list = { 0 };

	for (int hour = 0; hour < HOURS; hour++)
		add_file(&shelf, moment(hour, hour >= HOURS - stepped_hours ? step_ns : 0));
	assert_int_equal(history_list(folder, &list), 0);
	for (size_t i = 0; i < list.files.count; i++) {
		assert_int_equal(list.files.items[i].sequence, HOURS + 1 - list.files.count + i);
		unlinkat(folder, list.files.items[i].name, 0);
	}
	assert_int_equal(rmdir(path), 0);
	free(list.files.items);
	shelf_clear(&shelf);
	return list.files.count;
}

TEST(files_are_kept_for_their_time)
{
	assert_int_equal(count_kept(0, 0), RETAINED_HOURS + 1);
}

TEST(a_step_forward_deletes_nothing_more)
{
	assert_int_equal(count_kept(10000 * HOUR_NS, 2), RETAINED_HOURS + 1);
}

TEST(files_from_before_a_step_back_still_go)
{
	assert_int_equal(count_kept(-10000 * HOUR_NS, 5), RETAINED_HOURS + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_are_kept_for_their_time),
		cmocka_unit_test(a_step_forward_deletes_nothing_more),
		cmocka_unit_test(files_from_before_a_step_back_still_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
