/*
 * The input is what happens to one process's session: events, each followed by its bytes. Every row
 * must be possible, and every operation of a batch that was accepted must be written, once.
 */
#include "base/clock.h"
#include "gpu/batch_reader.h"
#include "gpu/session.h"
#include "profile/rotation.h"

#include <assert.h>

#define START_NS (100000 * NS_PER_SECOND)
#define DAY_NS (NS_PER_SECOND * 24 * 3600)

enum event_kind {
	EVENT_BATCH, /* its size is put right, so that records can come and go */
	EVENT_RAW_BATCH,
	EVENT_STACK,
	EVENT_EXPIRY,
	EVENT_ROTATION,
	EVENT_KINDS
};

struct event {
	uint8_t kind;
	uint8_t delay; /* its cube is in units of 100 µs */
	uint16_t size;
	uint32_t correlation;
};

/* The linker sends the session's rows through the two functions below, which take no context. */
static struct run {
	struct profile_writer *writer;
	struct gpu_session *session;
	uint64_t now_ns, sequence, operations_owed;
	uint32_t last_launch;
} run;

typeof(profile_writer_launch) __real_profile_writer_launch;
typeof(profile_writer_operation) __real_profile_writer_operation;

static void check_time(uint64_t time_ns)
{
	assert(time_ns >= START_NS - DAY_NS && time_ns <= run.now_ns + 2 * NS_PER_SECOND);
}

uint32_t __wrap_profile_writer_launch(struct profile_writer *writer,
				      const struct profile_launch *launch)
{
	check_time(launch->start_ns);
	assert(launch->thread && launch->probability > 0 && launch->probability <= 1);
	assert(!launch->end_ns || launch->end_ns - launch->start_ns <= DAY_NS);
	return run.last_launch = __real_profile_writer_launch(writer, launch);
}

void __wrap_profile_writer_operation(struct profile_writer *writer,
				     const struct profile_operation *operation)
{
	check_time(operation->start_ns);
	check_time(operation->start_ns + operation->duration_ns);
	assert(operation->duration_ns <= INT64_MAX && operation->bytes <= INT64_MAX);
	assert(operation->frame && operation->thread && operation->device);
	assert(operation->launch <= run.last_launch && run.operations_owed > 0);
	run.operations_owed--;
	__real_profile_writer_operation(writer, operation);
}

static uint32_t find_thread(void *context __attribute__((unused)), uint32_t tid)
{
	return profile_writer_thread(
		run.writer,
		&(struct profile_thread){ .tid = tid, .process_name = "p", .name = "t" });
}

static void check_warning(void *context __attribute__((unused)), const char *message)
{
	for (; *message; message++)
		assert((unsigned char)*message >= ' ');
}

/* With no path it stores nothing, which is many times faster, but still gives out IDs. */
static struct profile_writer *new_writer(void)
{
	return profile_writer_new_part(NULL, &(struct profile_header){ .start_ns = run.now_ns });
}

static void rotate(void)
{
	struct profile_writer *other = new_writer();

	profile_writer_exchange(run.writer, other);
	run.last_launch = 0;
	gpu_session_carry(run.session, other);
	profile_writer_free(other);
}

static void deliver(const uint8_t *bytes, size_t size, bool raw)
{
	AUTO_FREE struct batch_header *header = memcpy(malloc(size ?: 1), bytes, size);

	if (!raw && size >= sizeof(*header))
		header->size = size;
	if (size && batch_check(header, size) == 0 && header->sequence > run.sequence) {
		run.sequence = header->sequence;
		batch_for_each(header, record)
			run.operations_owed += record->kind == BATCH_OPERATION;
	}
	gpu_session_add_batch(run.session, run.now_ns, header, size);
}

static void play(const struct event *event, const uint8_t *bytes, size_t size)
{
	run.now_ns += 100 * NS_PER_US * event->delay * event->delay * event->delay;
	switch (event->kind % EVENT_KINDS) {
	case EVENT_STACK:
		gpu_session_add_stack(run.session, run.now_ns, event->correlation,
				      find_thread(NULL, 1), 0);
		break;
	case EVENT_EXPIRY:
		gpu_session_expire(run.session, run.now_ns);
		break;
	case EVENT_ROTATION:
		rotate();
		break;
	default:
		deliver(bytes, size, event->kind % EVENT_KINDS == EVENT_RAW_BATCH);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct event event = { 0 };

	run = (struct run){ .now_ns = START_NS };
	run.writer = new_writer();
	run.session = gpu_session_new(run.writer,
				      &(struct gpu_source){ 42, find_thread, check_warning, NULL });
	for (size_t at = 0; at + sizeof(event) <= size; at += event.size) {
		memcpy(&event, bytes + at, sizeof(event));
		at += sizeof(event);
		play(&event, bytes + at, MIN(event.size, size - at));
	}
	gpu_session_finish(run.session, run.now_ns, event.correlation % 2);
	assert(run.operations_owed == 0);
	gpu_session_free(run.session);
	profile_writer_free(run.writer);
	return 0;
}
