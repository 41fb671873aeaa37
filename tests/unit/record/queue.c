#include "unit.h"

#include "base/common.h"
#include "record/queue.h"

#include <pthread.h>

enum {
	QUEUE_BYTES = 1 << 20,
	MESSAGES = 100000
};

static size_t fill(struct queue *queue, enum message_kind kind)
{
	size_t count = 0;

	while (count < MESSAGES && queue_add(queue, (struct message){ .kind = kind }, 1024))
		count++;
	return count;
}

TEST(samples_leave_room_for_device_work_and_nothing_refuses_a_commit)
{
	struct queue *queue = queue_new(QUEUE_BYTES);
	size_t samples = fill(queue, MESSAGE_SAMPLE), batches = fill(queue, MESSAGE_BATCH);
	size_t taken = 0;

	assert_in_range(samples, 512, 768);
	assert_in_range(batches, 256, 512);
	assert_non_null(queue_add(queue, (struct message){ .kind = MESSAGE_COMMIT }, 1024));
	queue_close(queue);
	while (queue_take(queue))
		taken++;
	assert_int_equal(taken, samples + batches + 1);
	queue_free(queue);
}

static void *send_numbers(void *queue)
{
	uint64_t seed = 5;

	for (uint64_t i = 0; i < MESSAGES; i++) {
		struct message header = { .kind = MESSAGE_SAMPLE, .time_ns = i };

		while (!queue_add(queue, header, sizeof(header) + test_random(&seed) % 500))
			sched_yield();
		if (test_random(&seed) % 1000 == 0)
			queue_flush(queue);
	}
	queue_close(queue);
	return NULL;
}

TEST(messages_cross_threads_in_order)
{
	struct queue *queue = queue_new(QUEUE_BYTES);
	uint64_t next = 0;
	pthread_t sender;

	assert_int_equal(pthread_create(&sender, NULL, send_numbers, queue), 0);
	for (const struct message *message; (message = queue_take(queue));)
		assert_int_equal(message->time_ns, next++);
	pthread_join(sender, NULL);
	assert_int_equal(next, MESSAGES);
	queue_free(queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_leave_room_for_device_work_and_nothing_refuses_a_commit),
		cmocka_unit_test(messages_cross_threads_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
