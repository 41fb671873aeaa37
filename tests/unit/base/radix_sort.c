#include "base/radix_sort.h"

#include "unit.h"

enum {
	COUNT = 3000
};

struct item {
	uint32_t group, place;
	uint64_t time_ns;
};

TEST(keys_of_any_width_come_in_order_and_ties_keep_theirs)
{
	static struct item items[COUNT];
	uint64_t seed = 1;

	for (unsigned shift = 0; shift < 64; shift += 3) {
		uint64_t places = 0;

		for (uint32_t i = 0; i < COUNT; i++)
			items[i] = (struct item){ test_random(&seed) % 3 * 0x7fffffff, i,
						  (test_random(&seed) >> shift) + 123456789 };
		assert_true(radix_sort(items, COUNT, time_ns) && radix_sort(items, COUNT, group));
		for (const struct item *b = items + 1, *a = items; b < items + COUNT; a = b++) {
			assert_true(a->group != b->group       ? a->group < b->group
				    : a->time_ns != b->time_ns ? a->time_ns < b->time_ns
							       : a->place < b->place);
			places += b->place;
		}
		assert_int_equal(places + items[0].place, COUNT * (COUNT - 1) / 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_of_any_width_come_in_order_and_ties_keep_theirs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
