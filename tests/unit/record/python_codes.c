#include "unit.h"

#include "base/clock.h"
#include "record/python_codes.h"

struct fixture {
	struct outbox outbox;
	struct python_codes *codes;
	uint64_t forgotten; /* the latest key */
	size_t forgotten_count;
};

static void forget(void *context, uint64_t key)
{
	struct fixture *fixture = context;

	fixture->forgotten = key;
	fixture->forgotten_count++;
}

static void set_up(struct fixture *fixture)
{
	*fixture = (struct fixture){ .outbox.queue = queue_new(1 << 20) };
	fixture->codes = python_codes_new(&fixture->outbox, forget, fixture);
}

/* Does what the storing thread would, so that the sanitizers see whatever leaks. */
static void tear_down(struct fixture *fixture)
{
	python_codes_free(fixture->codes);
	queue_close(fixture->outbox.queue);
	for (const struct message *next; (next = queue_take(fixture->outbox.queue));) {
		const struct free_message *message = (const void *)next;

		message->release(message->pointer);
	}
	queue_free(fixture->outbox.queue);
}

static void send_piece(struct fixture *fixture, uint64_t key, enum wire_python_part part,
		       const char *bytes, uint32_t offset, uint32_t total)
{
	struct wire_python_text text = { .code = key,
					 .first_line = 10,
					 .offset = offset,
					 .size = strlen(bytes),
					 .total = total,
					 .minor = 10,
					 .part = part,
					 .width = 1 };

	memcpy(text.bytes, bytes, text.size);
	python_codes_add(fixture->codes, &text);
}

/* Its first 4 bytes of bytecode are on line 11, and the next 4 on line 13. */
static void send_code(struct fixture *fixture, uint64_t key, const char *name)
{
	send_piece(fixture, key, WIRE_PYTHON_NAME, name, 0, strlen(name));
	send_piece(fixture, key, WIRE_PYTHON_FILE, "a.py", 0, 4);
	send_piece(fixture, key, WIRE_PYTHON_LINES, "\4\1", 0, 4);
	send_piece(fixture, key, WIRE_PYTHON_LINES, "\4\2", 2, 4);
}

static struct python_frame resolve(struct fixture *fixture, uint64_t key)
{
	return python_codes_resolve(fixture->codes, &(struct wire_python_frame){ key, 6, 0 });
}

static void pass(struct fixture *fixture, uint64_t seconds)
{
	fixture->outbox.time_ns += seconds * NS_PER_SECOND;
	python_codes_expire(fixture->codes);
}

TEST(missing_parts_are_counted_and_asked_for_again)
{
	struct fixture fixture;

	set_up(&fixture);
	send_piece(&fixture, 7, WIRE_PYTHON_NAME, "step", 0, 4);
	assert_string_equal(resolve(&fixture, 7).function->name, "[unknown]");
	send_piece(&fixture, 7, WIRE_PYTHON_FILE, "a.py", 0, 4);
	send_piece(&fixture, 7, WIRE_PYTHON_LINES, "\4\1", 0, 4);
	assert_int_equal(resolve(&fixture, 7).line, 0);
	send_code(&fixture, 7, "step");
	assert_int_equal(resolve(&fixture, 7).line, 13);
	assert_int_equal(fixture.forgotten_count, 2);
	assert_int_equal(fixture.outbox.losses[LOSS_PYTHON_NAME], 1);
	assert_int_equal(fixture.outbox.losses[LOSS_PYTHON_LINE], 1);
	tear_down(&fixture);
}

TEST(unused_code_outlasts_the_stacks_that_were_on_their_way)
{
	struct fixture fixture;

	set_up(&fixture);
	send_code(&fixture, 1, "idle");
	send_code(&fixture, 2, "busy");
	pass(&fixture, 40);
	resolve(&fixture, 2);
	pass(&fixture, 40);
	assert_int_equal(fixture.forgotten_count, 1);
	assert_int_equal(fixture.forgotten, 1);
	assert_string_equal(resolve(&fixture, 1).function->name, "idle");
	pass(&fixture, 1);
	assert_string_equal(resolve(&fixture, 1).function->name, "[unknown]");
	assert_string_equal(resolve(&fixture, 2).function->name, "busy");
	tear_down(&fixture);
}

TEST(code_that_is_sent_again_in_time_is_kept)
{
	struct fixture fixture;

	set_up(&fixture);
	send_code(&fixture, 1, "step");
	pass(&fixture, 61);
	send_code(&fixture, 1, "step");
	pass(&fixture, 1);
	assert_int_equal(resolve(&fixture, 1).line, 13);
	tear_down(&fixture);
}

TEST(a_flood_of_code_is_bounded_and_soon_gone)
{
	char name[WIRE_PYTHON_PIECE] = { 0 };
	struct fixture fixture;

	memset(name, 'x', sizeof(name) - 1);
	set_up(&fixture);
	for (uint64_t key = 1; key <= 20000; key++)
		send_code(&fixture, key, name);
	assert_string_equal(resolve(&fixture, 20000).function->name, "[unknown]");
	pass(&fixture, 1);
	pass(&fixture, 1);
	send_code(&fixture, 20000, "step");
	assert_string_equal(resolve(&fixture, 20000).function->name, "step");
	tear_down(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(missing_parts_are_counted_and_asked_for_again),
		cmocka_unit_test(unused_code_outlasts_the_stacks_that_were_on_their_way),
		cmocka_unit_test(code_that_is_sent_again_in_time_is_kept),
		cmocka_unit_test(a_flood_of_code_is_bounded_and_soon_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
