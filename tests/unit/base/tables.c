#include "unit.h"

#include "base/common.h"
#include "base/interner.h"

TEST(hash_map_agrees_with_an_array)
{
	uint64_t seed = 1, expected[500] = { 0 };
	struct hash_map map = { 0 };
	size_t walked = 0, present = 0;

	for (int step = 0; step < 100000; step++) {
		uint64_t key = test_random(&seed) % ARRAY_SIZE(expected);

		assert_int_equal(hash_map_get(&map, key << 40), expected[key]);
		expected[key] = test_random(&seed) % 3;
		if (expected[key])
			assert_true(hash_map_put(&map, key << 40, expected[key]));
		else
			hash_map_remove(&map, key << 40);
	}
	hash_map_for_each(&map, slot)
		walked++;
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		present += expected[i] != 0;
	assert_int_equal(walked, present);
	assert_int_equal(map.count, present);
	hash_map_clear(&map);
}

TEST(interner_numbers_each_text_once)
{
	struct interner interner = { 0 };
	char text[32];
	bool added;

	for (int round = 0; round < 2; round++) {
		for (uint32_t i = 1; i <= 5000; i++) {
			snprintf(text, sizeof(text), "name %u", i);
			assert_int_equal(interner_add_text(&interner, text, &added), i);
			assert_int_equal(added, round == 0);
			assert_string_equal(interner_get(&interner, i), text);
		}
	}
	assert_int_equal(interner_add(&interner, NULL, 0, NULL), 5001);
	interner_clear(&interner);
}

TEST(array_refuses_a_size_that_overflows)
{
	ARRAY(uint64_t) array = { 0 };

	assert_true(array_push(&array, 7));
	assert_false(array_reserve(&array, SIZE_MAX));
	assert_int_equal(array.items[0], 7);
	free(array.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hash_map_agrees_with_an_array),
		cmocka_unit_test(interner_numbers_each_text_once),
		cmocka_unit_test(array_refuses_a_size_that_overflows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
