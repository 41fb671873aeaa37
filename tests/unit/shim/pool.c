#include "shim/pool.h"

#include "unit.h"

#include <sys/wait.h>

TEST(buffer_comes_back_once_and_only_if_it_is_ours)
{
	struct pool *pool = pool_new(), *other = pool_new();
	char *buffer = pool_lend(pool, 2);

	assert_false(pool_receive(pool, NULL));
	assert_false(pool_receive(pool, pool_lend(other, 2)));
	assert_false(pool_receive(pool, buffer + 8));
	assert_false(pool_receive(pool, buffer + POOL_BUFFER_SIZE));
	assert_true(pool_receive(pool, buffer));
	assert_false(pool_receive(pool, buffer));
	pool_release(pool, buffer);
	assert_false(pool_receive(pool, buffer));
}

TEST(buffer_is_lent_again_only_after_its_release)
{
	struct pool *pool = pool_new();
	void *first = pool_lend(pool, 2);

	assert_ptr_not_equal(pool_lend(pool, 2), first);
	assert_true(pool_receive(pool, first));
	assert_null(pool_lend(pool, 2));
	pool_release(pool, first);
	assert_ptr_equal(pool_lend(pool, 2), first);
}

TEST(only_the_first_buffers_keep_their_pages)
{
	struct pool *pool = pool_new();

	for (int i = 0; i <= POOL_RESIDENT; i++) {
		char *buffer = pool_lend(pool, POOL_BUFFERS);
		unsigned char resident;

		*buffer = 1;
		pool_receive(pool, buffer);
		pool_release(pool, buffer);
		assert_int_equal(mincore(buffer, 1, &resident), 0);
		assert_int_equal(resident & 1, i < POOL_RESIDENT);
		assert_ptr_equal(pool_lend(pool, POOL_BUFFERS), buffer);
	}
}

TEST(trimming_takes_the_pages_of_unused_buffers_only)
{
	struct pool *pool = pool_new();
	char *lent = pool_lend(pool, 2), *unused = pool_lend(pool, 2);

	*lent = *unused = 1;
	pool_receive(pool, unused);
	pool_release(pool, unused);
	pool_trim(pool);
	assert_int_equal(*unused, 1);
	pool_trim(pool);
	assert_int_equal(*unused, 0);
	assert_int_equal(*lent, 1);
	assert_ptr_equal(pool_lend(pool, 2), unused);
}

TEST(forked_child_has_lent_nothing)
{
	struct pool *pool = pool_new();
	void *buffer = pool_lend(pool, 1);
	int status = -1;

	if (fork() == 0)
		_exit(pool_receive(pool, buffer));
	wait(&status);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buffer_comes_back_once_and_only_if_it_is_ours),
		cmocka_unit_test(buffer_is_lent_again_only_after_its_release),
		cmocka_unit_test(only_the_first_buffers_keep_their_pages),
		cmocka_unit_test(trimming_takes_the_pages_of_unused_buffers_only),
		cmocka_unit_test(forked_child_has_lent_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
