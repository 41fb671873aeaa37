/* The broker's end is the same code, and a worker that has been taken over may ask it anything. */
#include "agent/history_access.h"

#include "agent/history.h"
#include "base/common.h"
#include "unit.h"

#include <fcntl.h>

TEST(only_plain_files_with_the_names_of_history_are_reached)
{
	static const char *const others[] = { "secret", "../secret", "/dev/null", "..", "" };
	struct history_file file = history_name(1, 0, 1);
	char path[] = "/tmp/history-XXXXXX";
	AUTO_CLOSE int folder = open(mkdtemp(path), O_RDONLY | O_DIRECTORY);
	struct stat status;

	close(openat(folder, "secret", O_WRONLY | O_CREAT, 0600));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		assert_int_equal(history_access_open(folder, others[i], O_RDONLY), -EACCES);
		assert_int_equal(history_access_stat(folder, others[i], &status), -EACCES);
	}
	assert_int_equal(history_access_remove(folder, "secret"), -EACCES);

	assert_int_equal(symlinkat("secret", folder, file.name), 0);
	assert_int_equal(history_access_open(folder, file.name, O_RDWR), -ELOOP);
	assert_int_equal(history_access_remove(folder, file.name), 0);
	assert_int_equal(mkfifoat(folder, file.name, 0600), 0);
	assert_int_equal(history_access_open(folder, file.name, O_RDONLY), -EINVAL);
	assert_int_equal(history_access_remove(folder, file.name), 0);

	assert_int_equal(unlinkat(folder, "secret", 0), 0);
	assert_int_equal(rmdir(path), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_plain_files_with_the_names_of_history_are_reached),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
