/* A session that writes a real recording, and a way to spell the batches that it is sent. */
#pragma once

#include "base/clock.h"
#include "bpf/batch.h"
#include "bpf/probes.h"
#include "gpu/session.h"
#include "unit.h"

#include <sqlite3.h>

#define START_NS (100000 * NS_PER_SECOND)
#define DEVICE_LEAD_NS (1700000000 * NS_PER_SECOND)
#define MAIN_TID 7

struct fixture {
	char path[32];
	struct profile_writer *writer;
	struct gpu_session *session;
	uint64_t now_ns;
	unsigned warnings;
	char warning[1024];
	struct batch_header header; /* of the next batch */
	struct batch_totals sent;
	size_t size;
	_Alignas(8) char bytes[PROBE_BATCH_MOST];
};

/* A thread's ID in the profile is 1000 more than its own. */
static uint32_t find_thread(void *context, uint32_t inner_tid)
{
	(void)context;
	return 1000 + inner_tid;
}

static void note_warning(void *context, const char *message)
{
	struct fixture *f = context;

	f->warnings++;
	snprintf(f->warning, sizeof(f->warning), "%s", message);
}

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	struct error error;

	close(mkstemp(strcpy(f->path, "/tmp/gpu-session-XXXXXX")));
	assert_int_equal(profile_writer_new(f->path,
					    &(struct profile_header){ .start_ns = START_NS },
					    &f->writer, &error),
			 0);
	f->session = gpu_session_new(f->writer,
				     &(struct gpu_source){ 42, find_thread, note_warning, f });
	f->now_ns = START_NS;
	f->header = (struct batch_header){ BATCH_MAGIC, BATCH_VERSION, sizeof(f->header),
					   .backend = BATCH_CUDA };
	f->size = sizeof(f->header);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	struct error error;

	gpu_session_free(f->session);
	profile_writer_finish(f->writer, f->now_ns, &error);
	profile_writer_free(f->writer);
	unlink(f->path);
	free(f);
	return 0;
}

#define SESSION_TEST(name)                                                                         \
	static void name##_body(struct fixture *f);                                                \
	static void name(void **state)                                                             \
	{                                                                                          \
		name##_body(*state);                                                               \
	}                                                                                          \
	static void name##_body(struct fixture *f)
#define WITH_SESSION(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static inline void *add_record(struct fixture *f, int kind, int detail, size_t size)
{
	struct batch_record *record = memset(f->bytes + f->size, 0, BATCH_ALIGN(size));

	*record = (struct batch_record){ kind, detail, BATCH_ALIGN(size) };
	f->size += record->size;
	return record;
}

/* Several texts are parted by '|'. */
static inline void add_text(struct fixture *f, int kind, int detail, const char *text)
{
	struct batch_text *record = add_record(f, kind, detail, sizeof(*record) + strlen(text) + 1);

	for (size_t i = 0; text[i]; i++)
		record->text[i] = text[i] == '|' ? '\0' : text[i];
}

static inline void add_number(struct fixture *f, int kind, uint32_t number)
{
	((struct batch_number *)add_record(f, kind, 0, sizeof(struct batch_number)))->number =
		number;
}

static inline void add_device(struct fixture *f)
{
	struct batch_device *device = add_record(f, BATCH_DEVICE, 0, sizeof(*device));

	for (size_t i = 0; i < sizeof(device->uuid); i++)
		device->uuid[i] = i;
	strcpy(device->name, "Test GPU");
}

/* It was made 2 ms ago, and took 3 µs. */
static inline struct batch_launch *add_launch(struct fixture *f, uint32_t correlation, int flags)
{
	struct batch_launch *launch = add_record(f, BATCH_LAUNCH, flags, sizeof(*launch));

	launch->correlation = correlation;
	launch->start_ns = DEVICE_LEAD_NS + f->now_ns - 2 * NS_PER_MS;
	launch->end_ns = launch->start_ns + 3000;
	launch->launch_class = 5;
	launch->probability = 0.25f;
	return launch;
}

/* It began 1 ms ago, and bears the batch's first name. */
static inline struct batch_operation *add_operation(struct fixture *f, uint32_t correlation,
						    uint64_t duration_ns)
{
	struct batch_operation *operation =
		add_record(f, BATCH_OPERATION, BATCH_KERNEL, sizeof(*operation));

	operation->correlation = correlation;
	operation->start_ns = DEVICE_LEAD_NS + f->now_ns - NS_PER_MS;
	operation->end_ns = operation->start_ns + duration_ns;
	f->sent.operations++;
	f->sent.operations_ns += duration_ns;
	return operation;
}

/* Starts a batch with what most need: a device, a thread and a name. */
static inline void begin(struct fixture *f)
{
	add_device(f);
	add_number(f, BATCH_THREAD, MAIN_TID);
	add_text(f, BATCH_NAME, 0, "_Z4gemmPf");
}

/* Completes the batch, which stays in `bytes`, and returns its size. */
static inline size_t seal(struct fixture *f)
{
	f->header.size = f->size;
	f->header.sequence++;
	f->header.sent_ns = f->header.host_clock_ns = f->now_ns;
	f->header.device_clock_ns = DEVICE_LEAD_NS + f->now_ns;
	memcpy(f->bytes, &f->header, sizeof(f->header));
	f->header.totals.operations = f->sent.operations;
	f->header.totals.operations_ns = f->sent.operations_ns;
	f->size = sizeof(f->header);
	return f->header.size;
}

static inline void deliver(struct fixture *f)
{
	gpu_session_add_batch(f->session, f->now_ns, f->bytes, seal(f));
}

static inline void pass(struct fixture *f, unsigned seconds)
{
	f->now_ns += seconds * NS_PER_SECOND;
	gpu_session_expire(f->session, f->now_ns);
}

static inline void finish(struct fixture *f)
{
	gpu_session_finish(f->session, f->now_ns, false);
}

/* Returns a query's rows, with ',' between columns and ';' between rows. */
static inline const char *query(struct fixture *f, const char *sql)
{
	static char text[4096];
	char *end = text;
	sqlite3_stmt *statement;
	sqlite3 *database;
	struct error error;

	assert_int_equal(profile_writer_commit(f->writer, f->now_ns, &error), 0);
	assert_int_equal(sqlite3_open(f->path, &database), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &statement, NULL), SQLITE_OK);
	for (*end = '\0'; sqlite3_step(statement) == SQLITE_ROW;)
		for (int i = 0; i < sqlite3_column_count(statement); i++)
			end += sprintf(end, "%s%s",
				       end == text ? ""
				       : i	   ? ","
						   : ";",
				       (const char *)sqlite3_column_text(statement, i) ?: "");
	sqlite3_finalize(statement);
	sqlite3_close(database);
	return text;
}

#define assert_rows(f, sql, expected) assert_string_equal(query(f, sql), expected)
#define assert_losses(f, expected)                                                                 \
	assert_rows(f, "SELECT name, count FROM losses ORDER BY name", expected)
