#include "unit.h"

#include "base/common.h"
#include "process/address_space.h"

enum {
	PAGE = 4096,
	PAGES = 64,
	FILES = 4
};

struct page {
	bool mapped;
	struct mapped_file *file;
	uint64_t offset;
};

static struct mapped_file *new_file(void)
{
	return mapped_file_new(NULL, &(struct mapping_notice){ .path = "/file" }, 0);
}

static void assert_agrees(const struct address_space *space, const struct page *pages)
{
	for (uint64_t i = 0; i < PAGES; i++) {
		const struct mapping *found = address_space_find(space, i * PAGE + PAGE - 1);

		assert_int_equal(found != NULL, pages[i].mapped);
		assert_ptr_equal(found, address_space_find(space, i * PAGE));
		if (found)
			assert_ptr_equal(found->file, pages[i].file);
		if (found && found->file)
			assert_int_equal(found->offset + i * PAGE - found->start, pages[i].offset);
	}
}

TEST(overlapping_mappings_agree_with_a_table_of_pages)
{
	struct mapped_file *files[FILES] = { NULL, new_file(), new_file(), new_file() };
	uint64_t seed = 7;

	for (int round = 0; round < 200; round++) {
		struct address_space space = { 0 };
		struct page pages[PAGES] = { 0 };

		for (int step = 0; step < 30; step++) {
			uint64_t first = test_random(&seed) % PAGES;
			uint64_t most = 1 + test_random(&seed) % 12, end = MIN(first + most, PAGES);
			struct mapping mapping = { .start = first * PAGE,
						   .end = end * PAGE,
						   .offset = test_random(&seed) % 100 * PAGE,
						   .file = files[test_random(&seed) % FILES] };

			assert_int_equal(address_space_map(&space, &mapping), 0);
			for (uint64_t i = first; i < end; i++)
				pages[i] = (struct page){ true, mapping.file,
							  mapping.offset + (i - first) * PAGE };
			assert_agrees(&space, pages);
		}
		address_space_clear(&space);
	}
	for (int i = 1; i < FILES; i++) {
		assert_int_equal(files[i]->users, 1);
		mapped_file_release(files[i]);
	}
}

TEST(child_keeps_what_its_parent_replaces)
{
	struct address_space parent = { 0 }, child = { 0 };
	struct mapping mapping = { .start = PAGE, .end = PAGE + PAGE, .file = new_file() };
	struct mapped_file *file = mapping.file;

	address_space_map(&parent, &mapping);
	mapped_file_release(file);
	assert_int_equal(address_space_fork(&parent, &child), 0);
	mapping.file = NULL;
	address_space_map(&parent, &mapping);
	assert_null(address_space_find(&parent, PAGE)->file);
	assert_ptr_equal(address_space_find(&child, PAGE)->file, file);
	assert_int_equal(file->users, 1);
	address_space_clear(&parent);
	address_space_clear(&child);
}

TEST(anonymous_pages_become_one_mapping)
{
	struct address_space space = { 0 };

	for (uint64_t i = 1; i <= 1000; i++)
		address_space_map(&space,
				  &(struct mapping){ .start = i * PAGE, .end = (i + 1) * PAGE });
	assert_int_equal(space.mappings.count, 1);
	address_space_clear(&space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_mappings_agree_with_a_table_of_pages),
		cmocka_unit_test(child_keeps_what_its_parent_replaces),
		cmocka_unit_test(anonymous_pages_become_one_mapping),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
