/* From a history file to the bodies of requests, also when the file is damaged. */
#include "agent/history.h"
#include "agent/push_batch.h"
#include "profile/writer.h"
#include "unit.h"

#include <fcntl.h>
#include <sqlite3.h>

#define EPOCH_NS (INT64_C(1767268800) * (int64_t)NS_PER_SECOND)

enum {
	SECONDS = 20,
	EVENTS = 400
};

struct fixture {
	char folder_path[32], path[128];
	int folder;
};

static void add_event(struct profile_writer *writer, uint64_t time_ns, uint64_t *seed)
{
	struct container container = CONTAINER_NONE;
	struct profile_thread thread = { .process_name = "app", .name = "app" };
	uint32_t frames[6], who, stack;
	char name[8];

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		sprintf(name, "f%lu", test_random(seed) % 3);
		frames[i] = profile_writer_frame(
			writer, &(struct profile_frame){ test_random(seed) % 8, name, 0, NULL, 0 });
	}
	container.id = container.name = name;
	thread.container = profile_writer_container(writer, &container);
	thread.process = profile_writer_process(writer, &(struct profile_process){ .pid = 1 });
	who = profile_writer_thread(writer, &thread);
	stack = profile_writer_stack(writer, frames, ARRAY_SIZE(frames));
	profile_writer_sample(writer, &(struct profile_sample){ time_ns, who, stack, 0 });
	profile_writer_wait(writer, &(struct profile_wait){ .start_ns = time_ns / 2,
							    .weight_ns = 5,
							    .thread = who,
							    .stack = stack });
	profile_writer_operation(
		writer, &(struct profile_operation){
				.start_ns = time_ns + test_random(seed) % (3 * NS_PER_SECOND),
				.duration_ns = 7,
				.frame = frames[0],
				.thread = who,
				.launch = profile_writer_launch(
					writer, &(struct profile_launch){ .thread = who,
									  .stack = stack,
									  .probability = 0.5 }) });
}

static int make_history(void **state)
{
	static struct fixture fixture;
	const struct profile_header header = {
		"", "", "alpha", "", "", .rate_hz = 19, .wall_offset_ns = EPOCH_NS
	};
	struct profile_writer *writer;
	struct error error;
	uint64_t seed = 1;

	assert_non_null(mkdtemp(strcpy(fixture.folder_path, "/tmp/stackfuse-push-XXXXXX")));
	fixture.folder = open(fixture.folder_path, O_RDONLY | O_DIRECTORY);
	sprintf(fixture.path, "%s/%s", fixture.folder_path,
		history_name(1, EPOCH_NS, EPOCH_NS + SECONDS * NS_PER_SECOND).name);
	assert_int_equal(profile_writer_new(fixture.path, &header, &writer, &error), 0);
	for (uint64_t i = 0; i < EVENTS; i++)
		add_event(writer, i * SECONDS * NS_PER_SECOND / EVENTS, &seed);
	assert_int_equal(profile_writer_finish(writer, SECONDS * NS_PER_SECOND, &error), 0);
	profile_writer_free(writer);
	*state = &fixture;
	return 0;
}

static int remove_history(void **state)
{
	const struct fixture *fixture = *state;

	return close(fixture->folder) || unlink(fixture->path) || rmdir(fixture->folder_path);
}

/* Returns a hash of all the bodies. */
static uint64_t encode(struct profile *profile, uint64_t weights[SLICE_METRICS])
{
	static struct push_label_texts texts;
	struct series_table table = { .limit = 2 };
	struct push_batch batch;
	uint64_t hash = 0;

	assert_true(push_batch_build(profile, &batch));
	for (size_t i = 0; i < batch.groups.count; i++) {
		const struct push_group *group = &batch.groups.items[i];
		struct push_part part = { .profile = profile,
					  .metric = group->metric,
					  .stacks = batch.stacks + group->first,
					  .stack_count = group->count };
		struct push_body bodies[2] = { 0 };

		push_batch_label(
			&part,
			series_find(&table, profile_container_of(profile, group->thread), NULL, 1),
			&texts);
		assert_true(push_encode_pyroscope(&part, &bodies[0]));
		assert_true(push_encode_otlp(&part, &bodies[1]));
		for (size_t k = 0; k < ARRAY_SIZE(bodies); k++) {
			hash = hash_bytes(bodies[k].bytes, bodies[k].size, hash);
			free(bodies[k].bytes);
		}
		for (size_t k = 0; k < part.stack_count; k++)
			weights[part.metric] += part.stacks[k].event.weight;
	}
	push_batch_clear(&batch);
	series_table_clear(&table);
	profile_free(profile);
	return hash;
}

/* Returns the number of slices. Each is read a second time from its marks, as after a restart. */
static int follow(int folder, uint64_t span_ns, uint64_t weights[SLICE_METRICS])
{
	const struct slice_request request = { folder, span_ns, 0, true };
	struct slice_mark mark = { .sequence = 1 };
	uint64_t again_weights[SLICE_METRICS] = { 0 };
	int count = 0;

	for (bool more = true; more; count++) {
		struct slice slice = { .from = mark }, again = { .from = mark };

		assert_in_range(count, 0, 1000);
		if (slice_read(&request, &slice) < 0)
			break;
		again.to = slice.to;
		assert_int_equal(slice_read(&request, &again), 0);
		if (slice.profile)
			assert_int_equal(encode(slice.profile, weights),
					 encode(again.profile, again_weights));
		mark = slice.next;
		more = slice.more;
	}
	return count;
}

static void slices_of_any_span_hold_each_event_once(void **state)
{
	const struct fixture *fixture = *state;

	for (uint64_t span_ms = 100; span_ms < 30000; span_ms *= 4) {
		uint64_t weights[SLICE_METRICS] = { 0 };
		int count = follow(fixture->folder, span_ms * NS_PER_MS, weights);

		assert_in_range(count, (SECONDS - 1) * 1000 / span_ms,
				SECONDS * 1000 / span_ms + 1);
		assert_int_equal(weights[METRIC_CPU], EVENTS);
		assert_int_equal(weights[METRIC_GPU], 7 * EVENTS);
		assert_int_equal(weights[METRIC_WAIT], 5 * EVENTS);
	}
}

static void alter(const struct fixture *fixture, const char *sql)
{
	sqlite3 *database;

	assert_int_equal(sqlite3_open(fixture->path, &database), SQLITE_OK);
	sqlite3_exec(database, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
	assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(database);
}

static void wild_values_lose_no_sample(void **state)
{
	static const char *const cells[] = {
		"stacks SET parent",	    "stacks SET frame",	     "frames SET kind",
		"frames SET module",	    "frames SET name",	     "threads SET container",
		"threads SET process",	    "samples SET stack",     "samples SET thread",
		"samples SET time_ns",	    "operations SET launch", "operations SET duration_ns",
		"launches SET probability", "launches SET ranges",   "waits SET weight_ns",
		"containers SET name",	    "recording SET rate_hz",
	};
	static const char *const values[] = { "NULL", "-1", "rowid", "9223372036854775807",
					      "x'00ff0a'" };
	const struct fixture *fixture = *state;
	char sql[200];

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		uint64_t weights[SLICE_METRICS] = { 0 };

		for (size_t cell = 0; cell < ARRAY_SIZE(cells); cell++) {
			sprintf(sql, "UPDATE %s = %s WHERE (rowid + %zu) %% 7 = 0", cells[cell],
				values[i], cell + i);
			alter(fixture, sql);
		}
		follow(fixture->folder, 5 * NS_PER_SECOND, weights);
		assert_int_equal(weights[METRIC_CPU], EVENTS);
	}
}

static void a_span_of_centuries_with_no_events_is_one_slice(void **state)
{
	const struct fixture *fixture = *state;
	uint64_t weights[SLICE_METRICS] = { 0 };

	alter(fixture, "UPDATE recording SET end_ns = 9223372036854775807");
	assert_in_range(follow(fixture->folder, NS_PER_SECOND, weights), SECONDS, SECONDS + 5);
	assert_int_equal(weights[METRIC_GPU], 7 * EVENTS);
}

TEST(series_stay_bounded_as_containers_come_and_go)
{
	struct series_table table = { .limit = 50 };
	struct container steady = CONTAINER_NONE, passing = CONTAINER_NONE;
	uint64_t now_ns = 0, placed = 0;
	char id[16];

	steady.name = "steady";
	passing.id = id;
	for (int i = 1; i <= 6000; i++, now_ns += NS_PER_SECOND) {
		series_expire(&table, now_ns);
		assert_int_equal(++series_find(&table, &steady, NULL, now_ns)->totals_ns[0], i);
		sprintf(id, "%d", i);
		placed += series_find(&table, &passing, NULL, now_ns) != &table.other;
		assert_in_range(table.all.count, 2, 50);
	}
	assert_int_equal(placed, 49 * 6000 * NS_PER_SECOND / SERIES_IDLE_NS);
	series_table_clear(&table);
}

#define WITH_HISTORY(test) cmocka_unit_test_setup_teardown(test, make_history, remove_history)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_HISTORY(slices_of_any_span_hold_each_event_once),
		WITH_HISTORY(wild_values_lose_no_sample),
		WITH_HISTORY(a_span_of_centuries_with_no_events_is_one_slice),
		cmocka_unit_test(series_stay_bounded_as_containers_come_and_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
