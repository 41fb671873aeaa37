#include "unit.h"

#include "base/common.h"
#include "binary/jit_name.h"
#include "binary/perf_map.h"

#include <sys/mman.h>

struct fixture {
	struct perf_map *map;
	int fd;
	uint64_t seen_ns;
};

static struct fixture start(void)
{
	return (struct fixture){ perf_map_new(), memfd_create("map", 0), 0 };
}

static void finish(struct fixture *fixture)
{
	perf_map_free(fixture->map);
	close(fixture->fd);
}

static uint64_t look(struct fixture *fixture, uint64_t time_ns)
{
	struct perf_map_growth growth = { .size = lseek(fixture->fd, 0, SEEK_END),
					  .since_ns = fixture->seen_ns,
					  .until_ns = time_ns };

	fixture->seen_ns = time_ns;
	return perf_map_read(fixture->map, fixture->fd, &growth);
}

static void append(struct fixture *fixture, const char *text, uint64_t time_ns)
{
	assert_int_equal(write(fixture->fd, text, strlen(text)), strlen(text));
	look(fixture, time_ns);
}

static const char *name_at(struct fixture *fixture, uint64_t address, uint64_t time_ns)
{
	const struct perf_map_entry *entry = perf_map_find(fixture->map, address, time_ns);

	return entry ? entry->name : "-";
}

TEST(every_spelling_is_read_and_nonsense_is_passed_over)
{
	struct fixture map = start();

	append(&map,
	       "0x00001000 0x00000010 with prefix\n2000\t10\tTABS\r\n\n3000 0 empty\n-4000 10 "
	       "sign\n"
	       "5000 10\n6000 100000000 huge\n7000x 10 junk\n10000000000008000 10 overflow\n"
	       "  9A00  10  last\n",
	       1);
	assert_string_equal(name_at(&map, 0x100f, 1), "with prefix");
	assert_string_equal(name_at(&map, 0x1010, 1), "-");
	assert_string_equal(name_at(&map, 0x2000, 1), "TABS");
	for (uint64_t address = 0x3000; address <= 0x8000; address += 0x1000)
		assert_string_equal(name_at(&map, address, 1), "-");
	assert_string_equal(name_at(&map, -0x4000, 1), "-");
	assert_string_equal(name_at(&map, 0x9a00, 1), "last");
	finish(&map);
}

TEST(line_counts_only_once_it_is_whole)
{
	struct fixture map = start();

	append(&map, "1000 10 hal", 1);
	assert_string_equal(name_at(&map, 0x1000, 1), "-");
	append(&map, "ves\n", 2);
	assert_string_equal(name_at(&map, 0x1000, 2), "halves");
	finish(&map);
}

TEST(long_line_is_cut_and_its_rest_is_no_entry)
{
	struct fixture map = start();

	dprintf(map.fd, "1000 10 %0*d2000 10 rest\n", PERF_MAP_LONGEST_LINE - 8, 0);
	append(&map, "3000 10 next\n", 1);
	assert_int_equal(strlen(name_at(&map, 0x1000, 1)), PERF_MAP_LONGEST_LINE - 9);
	assert_string_equal(name_at(&map, 0x2000, 1), "-");
	assert_string_equal(name_at(&map, 0x3000, 1), "next");
	finish(&map);
}

TEST(rewritten_file_is_read_again)
{
	struct fixture map = start();

	append(&map, "1000 10 old\n", 10);
	lseek(map.fd, 0, SEEK_SET);
	append(&map, "1000 10 new\n2000 10 more\n", 20);
	assert_string_equal(name_at(&map, 0x1000, 10), "old");
	assert_string_equal(name_at(&map, 0x1000, 20), "new");
	finish(&map);
}

TEST(of_a_huge_file_only_the_end_is_read)
{
	struct fixture map = start();

	append(&map, "1000 10 early\n", 1);
	lseek(map.fd, INT64_C(1) << 40, SEEK_SET);
	dprintf(map.fd, "\n2000 10 late\n");
	assert_in_range(look(&map, 2), 1, PERF_MAP_MOST_BYTES);
	assert_string_equal(name_at(&map, 0x1000, 2), "-");
	assert_string_equal(name_at(&map, 0x2000, 2), "late");
	finish(&map);
}

TEST(overlapping_entries_agree_with_a_plain_search)
{
	struct fixture map = start();
	uint64_t seed = 1, starts[400], sizes[400];
	char text[64];

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		starts[i] = test_random(&seed) % (1 << 20);
		sizes[i] = 1 + test_random(&seed) % (1 << (1 + i % 16));
		snprintf(text, sizeof(text), "%lx %lx %zu\n", starts[i], sizes[i], i);
		append(&map, text, i + 1);
	}
	for (int round = 0; round < 20000; round++) {
		size_t near = test_random(&seed) % ARRAY_SIZE(starts);
		uint64_t address = starts[near] - 1 + test_random(&seed) % (sizes[near] + 2);
		uint64_t time_ns = test_random(&seed) % ARRAY_SIZE(starts);

		snprintf(text, sizeof(text), "-");
		for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
			if (address - starts[i] < sizes[i] && (i < time_ns || text[0] == '-'))
				snprintf(text, sizeof(text), "%zu", i);
		assert_string_equal(name_at(&map, address, time_ns), text);
	}
	finish(&map);
}

TEST(names_lose_their_tiers_and_signatures)
{
	static const struct {
		enum jit_runtime runtime;
		const char *entry, *name, *file;
		size_t line;
	} cases[] = {
		{ JIT_NODE, "JS:*leaf /a b/c.js:2:14", "leaf", "/a b/c.js", 2 },
		{ JIT_NODE, "JS:~get size node:fs:10:3", "get size", "node:fs", 10 },
		{ JIT_NODE, "LazyCompile:^f file:///m.mjs:7", "f", "file:///m.mjs", 7 },
		{ JIT_OTHER, "JS:+ /x/y.js:1:1", "(anonymous y.js:1)", "/x/y.js", 1 },
		{ JIT_NODE, "JS:*g [eval]:3:1", "g", "[eval]", 3 },
		{ JIT_NODE, "JS:o+'open /a.js:3:1", "open", "/a.js", 3 },
		{ JIT_NODE, "JS:", "JS:", "", 0 },
		{ JIT_NODE, "RegExp:a b:1", "RegExp:a b:1", "", 0 },
		{ JIT_JVM, "long[] a.B$C.d(int, a.E)", "a.B$C.d", "", 0 },
		{ JIT_JVM, "StubRoutines (1)", "StubRoutines (1)", "", 0 },
		{ JIT_OTHER, "int a.b(c)", "int a.b(c)", "", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct source_frame frame = jit_name_parse(cases[i].runtime, cases[i].entry);

		assert_string_equal(frame.name, cases[i].name);
		assert_string_equal(frame.file ? frame.file : "", cases[i].file);
		assert_int_equal(frame.line, cases[i].line);
		free(frame.name);
		free(frame.file);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_is_read_and_nonsense_is_passed_over),
		cmocka_unit_test(line_counts_only_once_it_is_whole),
		cmocka_unit_test(long_line_is_cut_and_its_rest_is_no_entry),
		cmocka_unit_test(rewritten_file_is_read_again),
		cmocka_unit_test(of_a_huge_file_only_the_end_is_read),
		cmocka_unit_test(overlapping_entries_agree_with_a_plain_search),
		cmocka_unit_test(names_lose_their_tiers_and_signatures),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
