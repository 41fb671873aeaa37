/* What a broker does with the requests of a worker that has been taken over. */
#include "process/privileged.h"
#include "process/state_files.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>

#define STATE "run/runc/web/state.json"

static const char *const folders[] = { "run", "run/runc", "run/runc/web" };

static int make_root(char *path, const char *text)
{
	int root = open(mkdtemp(path), O_PATH | O_DIRECTORY), fd;

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		assert_int_equal(mkdirat(root, folders[i], 0700), 0);
	fd = openat(root, STATE, O_WRONLY | O_CREAT, 0600);
	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	close(fd);
	return root;
}

static void remove_root(const char *path, int root)
{
	unlinkat(root, STATE, 0);
	for (size_t i = ARRAY_SIZE(folders); i-- > 0;)
		unlinkat(root, folders[i], AT_REMOVEDIR);
	close(root);
	assert_int_equal(rmdir(path), 0);
}

TEST(state_comes_only_from_the_agents_root_and_without_secrets)
{
	char host_path[] = "/tmp/host-XXXXXX", other_path[] = "/tmp/other-XXXXXX", text[64] = "";
	int host = make_root(host_path, "{\"id\":\"host\",\"env\":[\"A=secret\"]}");
	int other = make_root(other_path, "private");
	AUTO_CLOSE int fd = -1;

	state_files_share(host);
	assert_true(privileged_start_broker(NULL) > 0);
	fd = state_file_open(other, &(struct state_request){ STATE_RUNC, 0, { "web" } });
	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, "{\"id\":\"host\",\"env\":[\"        \"]}");
	assert_int_equal(
		state_file_open(host, &(struct state_request){ STATE_RUNC, 0, { "../runc/web" } }),
		-1);
	remove_root(host_path, host);
	remove_root(other_path, other);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(state_comes_only_from_the_agents_root_and_without_secrets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
