/* The readers of /proc's text, on a folder of files written here. */
#include "unit.h"

#include "base/common.h"
#include "process/kernel_symbols.h"
#include "process/procfs.h"

#include <fcntl.h>

#define KALLSYMS                                                                                   \
	"ffffffff81000000 T _stext\n"                                                              \
	"ffffffff810000f0 T __pfx_read\n"                                                          \
	"ffffffff81000100 T read\n"                                                                \
	"ffffffff81000180 d a_variable\n"                                                          \
	"ffffffff81000200 t write\n"                                                               \
	"ffffffff81000300 T _etext\n"

static char folder[] = "/tmp/stackfuse-unit-XXXXXX";
static int directory;

static void put_file(const char *name, const char *text)
{
	AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void assert_named(struct kernel_symbols *symbols, uint64_t address, const char *name,
			 const char *module)
{
	struct kernel_symbol symbol;

	assert_int_equal(kernel_symbols_find(symbols, address, &symbol), name != NULL);
	if (name) {
		assert_string_equal(symbol.name, name);
		assert_string_equal(symbol.module, module);
	}
}

TEST(kernel_names_stop_at_the_end_of_the_text)
{
	struct kernel_symbols *symbols = kernel_symbols_new(folder);

	put_file("kallsyms", KALLSYMS);
	assert_named(symbols, 0xffffffff81000100, "read", "kernel");
	assert_named(symbols, 0xffffffff810001ff, "read", "kernel");
	assert_named(symbols, 0xffffffff810002ff, "write", "kernel");
	assert_named(symbols, 0xffffffff81000300, NULL, NULL);
	assert_named(symbols, 0xffffffff80000000, NULL, NULL);
	assert_false(kernel_symbols_are_hidden(symbols));
	kernel_symbols_free(symbols);
}

TEST(module_loaded_where_another_was_gets_its_own_names)
{
	struct kernel_symbols *symbols = kernel_symbols_new(folder);

	put_file("kallsyms", KALLSYMS "ffffffffc0000000 t first_work\t[first]\n");
	put_file("modules", "first 4096 0 - Live 0xffffffffc0000000\n");
	assert_named(symbols, 0xffffffffc0000010, "first_work", "first");
	put_file("modules", "first 4096 7 - Live 0xffffffffc0000000\n");
	assert_false(kernel_symbols_check_modules(symbols));

	put_file("kallsyms", KALLSYMS "ffffffffc0000000 t second_work\t[second]\n");
	put_file("modules", "second 4096 0 - Live 0xffffffffc0000000\n");
	assert_true(kernel_symbols_check_modules(symbols));
	assert_named(symbols, 0xffffffffc0000010, "second_work", "second");
	kernel_symbols_free(symbols);
}

TEST(generated_code_is_named_only_while_it_exists)
{
	struct kernel_symbols *symbols = kernel_symbols_new(folder);

	put_file("kallsyms", KALLSYMS "ffffffffc0000000 t bpf_prog_old\t[bpf]\n");
	assert_named(symbols, 0xffffffffc0000010, "bpf_prog_old", "bpf");
	kernel_symbols_announce(symbols, 0xffffffffc0000000, 64, NULL);
	assert_named(symbols, 0xffffffffc0000010, NULL, NULL);
	kernel_symbols_announce(symbols, 0xffffffffc0000000, 64, "bpf_prog_new");
	assert_named(symbols, 0xffffffffc000003f, "bpf_prog_new", "bpf");
	assert_named(symbols, 0xffffffffc0000040, NULL, NULL);
	kernel_symbols_free(symbols);
}

TEST(hidden_addresses_name_nothing)
{
	struct kernel_symbols *symbols = kernel_symbols_new(folder);

	put_file("kallsyms", "0000000000000000 T _stext\n0000000000000000 T read\n");
	assert_named(symbols, 0xffffffff81000100, NULL, NULL);
	assert_true(kernel_symbols_are_hidden(symbols));
	kernel_symbols_free(symbols);
}

TEST(process_name_cannot_forge_its_status)
{
	struct procfs_status status;

	put_file("stat", "9 (a) R 666 (b) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 "
			 "24 25 26 27 28 29 30\n");
	assert_true(procfs_read_status(directory, &status));
	assert_int_equal(status.parent_pid, 4);
	assert_int_equal(status.start_stack, 28);
	put_file("stat", "9 (a) S 4 5\n");
	assert_false(procfs_read_status(directory, &status));
}

static bool describe_mapping(void *context, const struct mapping_notice *notice)
{
	fprintf(context, "%lx-%lx+%lx %lu <%s>\n", notice->start, notice->end, notice->offset,
		notice->inode, notice->path);
	return true;
}

TEST(only_executable_mappings_are_listed)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	put_file("maps", "1000-2000 r--p 00000000 fe:01 12    /bin/a\n"
			 "2000-3000 r-xp 00001000 fe:01 12    /my programs/a (deleted)\n"
			 "3000-4000 rwxp 00000000 00:00 0 \n"
			 "5000-\n");
	assert_int_equal(procfs_read_maps(directory, describe_mapping, out), 0);
	fclose(out);
	assert_string_equal(text,
			    "2000-3000+1000 12 </my programs/a (deleted)>\n3000-4000+0 0 <>\n");
}

TEST(variable_is_found_by_its_whole_name)
{
	static const char environment[] = "LOCAL_RANK=1\0RANKS=2\0RANK=3";

	assert_string_equal(procfs_find_variable(environment, sizeof(environment), "RANK"), "3");
	assert_null(procfs_find_variable(environment, sizeof(environment), "RAN"));
}

int main(void)
{
	static const char *const names[] = { "kallsyms", "modules", "stat", "maps" };
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernel_names_stop_at_the_end_of_the_text),
		cmocka_unit_test(module_loaded_where_another_was_gets_its_own_names),
		cmocka_unit_test(generated_code_is_named_only_while_it_exists),
		cmocka_unit_test(hidden_addresses_name_nothing),
		cmocka_unit_test(process_name_cannot_forge_its_status),
		cmocka_unit_test(only_executable_mappings_are_listed),
		cmocka_unit_test(variable_is_found_by_its_whole_name),
	};
	int failed;

	if (!mkdtemp(folder))
		return 1;
	directory = open(folder, O_PATH);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unlinkat(directory, names[i], 0);
	rmdir(folder);
	return failed;
}
