/* The writer and the reader, against each other. */
#include "unit.h"

#include "profile/reader.h"
#include "profile/schema.h"
#include "profile/writer.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
	WALL_OFFSET_NS = 1000000
};

static char folder[32];
static struct error error;

static int enter_folder(void **state)
{
	(void)state;
	snprintf(folder, sizeof(folder), "/tmp/stackfuse-test-XXXXXX");
	return !mkdtemp(folder) || chdir(folder);
}

static int leave_folder(void **state)
{
	(void)state;
	unlink("a.db");
	unlink("a.db-wal");
	unlink("a.db-shm");
	return chdir("/") || rmdir(folder);
}

static struct profile_writer *begin(void)
{
	const struct profile_header header = { "command", "target", "host", "6.1",	   "user",
					       99,	  4,	    100,    WALL_OFFSET_NS };
	struct profile_writer *writer = NULL;

	assert_int_equal(profile_writer_new("a.db", &header, &writer, &error), 0);
	return writer;
}

static struct profile *read_back(void)
{
	struct profile *profile = profile_new();

	assert_int_equal(profile_read(profile, "a.db", &error), 0);
	assert_false(profile->sources.items[0].damaged);
	return profile;
}

static struct profile *finish(struct profile_writer *writer)
{
	assert_int_equal(profile_writer_finish(writer, 900, &error), 0);
	profile_writer_free(writer);
	return read_back();
}

static uint32_t add_frame(struct profile_writer *writer, const char *name)
{
	return profile_writer_frame(writer, &(struct profile_frame){ .name = name });
}

static void add_samples(struct profile_writer *writer, unsigned count)
{
	uint32_t frame = add_frame(writer, "main"), stack = profile_writer_stack(writer, &frame, 1);

	for (unsigned i = 0; i < count; i++)
		profile_writer_sample(writer, &(struct profile_sample){ i, 0, stack, 0 });
}

static uint32_t add_thread(struct profile_writer *writer)
{
	uint32_t process = profile_writer_process(
		writer, &(struct profile_process){ 12, 1, 11, 50, "app -x", "3", NULL });

	return profile_writer_thread(writer,
				     &(struct profile_thread){ process, 13, "app", "pool", 0 });
}

TEST(a_sample_comes_back_whole_from_one_file)
{
	struct profile_writer *writer = begin();
	uint32_t module = profile_writer_module(writer, "/bin/app", "abcd");
	uint32_t id = profile_writer_frame(
		writer, &(struct profile_frame){ FRAME_PYTHON, "step", module, "a.py", 7 });
	const struct profile_process *process;
	const struct profile_frame *frame;
	struct profile_sample sample = { 200, add_thread(writer),
					 profile_writer_stack(writer, &id, 1), 3 };
	struct profile *profile;

	profile_writer_sample(writer, &sample);
	profile = finish(writer);
	assert_int_not_equal(access("a.db-wal", F_OK), 0);
	assert_true(profile->sources.items[0].complete);
	assert_int_equal(profile->sources.items[0].end_ns, WALL_OFFSET_NS + 900);
	sample = profile->samples.items[0];
	assert_true(sample.time_ns == WALL_OFFSET_NS + 200 && sample.cpu == 3);
	assert_string_equal(profile->threads.items[sample.thread].name, "pool");
	process = &profile_process_of(profile, sample.thread)->process;
	assert_true(process->pid == 12 && process->inner_pid == 1 && process->parent_pid == 11);
	assert_string_equal(process->rank, "3");
	assert_string_equal(process->host, "host");
	frame = &profile->frames.items[profile->stacks.items[sample.stack].frame];
	assert_true(frame->kind == FRAME_PYTHON && frame->line == 7);
	assert_string_equal(frame->file, "a.py");
	assert_string_equal(profile->modules.items[frame->module].build_id, "abcd");
	profile_free(profile);
}

TEST(device_work_comes_back_whole)
{
	struct profile_writer *writer = begin();
	uint32_t thread = add_thread(writer), frame = add_frame(writer, "copy");
	uint32_t stack = profile_writer_stack(writer, &frame, 1);
	struct profile_launch launch = { 200, 230, thread, UINT32_MAX, 5, 0, stack, 0.125 };
	struct profile_operation work = { 300, 40, OPERATION_COPY, frame, thread, 0, 0,
					  7,   8,  4096,	   0 };
	struct profile *profile;

	work.launch = profile_writer_launch(writer, &launch);
	work.device = profile_writer_device(writer, "GPU-1", "Card");
	profile_writer_operation(writer, &work);
	profile = finish(writer);
	work = profile->operations.items[0].operation;
	launch = profile->launches.items[work.launch];
	assert_true(work.start_ns == WALL_OFFSET_NS + 300 && work.duration_ns == 40);
	assert_true(work.kind == OPERATION_COPY && work.stream == 7 && work.graph == 8);
	assert_int_equal(work.bytes, 4096);
	assert_string_equal(profile->devices.items[work.device].uuid, "GPU-1");
	assert_true(launch.end_ns - launch.start_ns == 30 && launch.probability == 0.125);
	assert_true(launch.correlation == UINT32_MAX && launch.launch_class == 5);
	assert_true(!launch.stack && launch.ranges);
	profile_free(profile);
}

static size_t random_stack(uint64_t *seed, uint32_t *frames)
{
	size_t count = 1 + test_random(seed) % 12;

	for (size_t i = 0; i < count; i++)
		frames[i] = 1 + (test_random(seed) >> 40) % 3;
	return count;
}

TEST(random_stacks_keep_their_frames)
{
	static const char *const names[] = { NULL, "a", "b", "c" };
	struct profile_writer *writer = begin();
	struct profile *profile;
	uint32_t frames[12];
	uint64_t seed = 1;

	for (size_t i = 1; i < ARRAY_SIZE(names); i++)
		assert_int_equal(add_frame(writer, names[i]), i);
	for (unsigned i = 0; i < 5003; i++) {
		size_t count = random_stack(&seed, frames);
		uint32_t stack = profile_writer_stack(writer, frames, count);

		assert_int_equal(profile_writer_stack(writer, frames, count), stack);
		profile_writer_sample(writer, &(struct profile_sample){ .stack = stack });
	}
	profile = finish(writer);
	assert_int_equal(profile->samples.count, 5003);
	seed = 1;
	for (size_t i = 0; i < profile->samples.count; i++) {
		uint32_t stack = profile->samples.items[i].stack;

		for (size_t depth = random_stack(&seed, frames); depth--;) {
			struct stack_node node = profile->stacks.items[stack];

			assert_string_equal(profile->frames.items[node.frame].name,
					    names[frames[depth]]);
			stack = node.parent;
		}
		assert_int_equal(stack, 0);
	}
	profile_free(profile);
}

TEST(texts_are_cleaned_and_bounded_in_the_file)
{
	struct profile_writer *writer = begin();
	AUTO_FREE char *huge = calloc(2, SCHEMA_TEXT_LIMIT);
	sqlite3_stmt *row;
	sqlite3 *database;

	add_frame(writer, "'); DROP TABLE frames; --\x1b\xff");
	add_frame(writer, memset(huge, 'x', 2 * SCHEMA_TEXT_LIMIT - 1));
	profile_free(finish(writer));
	sqlite3_open("a.db", &database);
	sqlite3_prepare_v2(database, "SELECT name FROM frames", -1, &row, NULL);
	assert_int_equal(sqlite3_step(row), SQLITE_ROW);
	assert_string_equal(sqlite3_column_text(row, 0), "'); DROP TABLE frames; --??");
	assert_int_equal(sqlite3_step(row), SQLITE_ROW);
	assert_int_equal(sqlite3_column_bytes(row, 0), SCHEMA_TEXT_LIMIT);
	sqlite3_finalize(row);
	sqlite3_close(database);
}

TEST(losses_add_up_and_notes_are_bounded)
{
	struct profile_writer *writer = begin();
	struct profile *profile;

	for (int i = 0; i < 400; i++) {
		profile_writer_loss(writer, LOSS_RING_FULL, 2);
		profile_writer_loss(writer, LOSS_THROTTLED, UINT64_MAX);
		profile_writer_note(writer, "Note %d.", i / 2);
		if (i % 100 == 0)
			assert_int_equal(profile_writer_commit(writer, 200, &error), 0);
	}
	profile = finish(writer);
	assert_int_equal(profile->losses.count, 2);
	assert_int_equal(profile->losses.items[0].count, 800);
	assert_int_equal(profile->losses.items[1].count, INT64_MAX);
	assert_int_equal(profile->notes.count, 101);
	assert_string_equal(profile->notes.items[1], "Note 1.");
	profile_free(profile);
}

TEST(every_loss_is_described)
{
	for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
		assert_non_null(loss_describe(cause)->text);
		for (enum loss_cause other = 0; other < cause; other++)
			assert_string_not_equal(loss_describe(cause)->name,
						loss_describe(other)->name);
	}
}

static void assert_unfinished_with(size_t samples)
{
	struct profile *profile = read_back();

	assert_false(profile->sources.items[0].complete);
	assert_int_equal(profile->samples.count, samples);
	profile_free(profile);
}

TEST(a_killed_writer_leaves_its_last_commit_even_without_the_log)
{
	pid_t child = fork();
	int status;

	if (!child) {
		struct profile_writer *writer = begin();

		add_samples(writer, 70);
		profile_writer_commit(writer, 200, &error);
		add_samples(writer, 200000);
		raise(SIGKILL);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_unfinished_with(70);
	assert_int_equal(unlink("a.db-wal"), 0);
	assert_unfinished_with(70);
}

TEST(a_live_recording_can_be_read_and_then_finished)
{
	struct profile_writer *writer = begin();
	struct profile *profile;

	add_samples(writer, 70);
	assert_int_equal(profile_writer_commit(writer, 200, &error), 0);
	add_samples(writer, 70);
	assert_unfinished_with(70);
	profile = finish(writer);
	assert_int_equal(profile->samples.count, 140);
	profile_free(profile);
}

TEST(a_failed_write_is_named_and_keeps_what_was_committed)
{
	struct profile_writer *writer = begin();
	struct rlimit limit;
	int result;

	add_samples(writer, 70);
	assert_int_equal(profile_writer_commit(writer, 200, &error), 0);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 18, limit.rlim_max });
	add_samples(writer, 100000);
	result = profile_writer_commit(writer, 300, &error);
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_int_equal(result, -EFBIG);
	assert_non_null(strstr(error.message, "a.db"));
	assert_int_equal(add_frame(writer, "late"), 0);
	assert_int_equal(profile_writer_finish(writer, 400, &error), -EFBIG);
	profile_writer_free(writer);
	assert_unfinished_with(70);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(a_sample_comes_back_whole_from_one_file),
		IN_FOLDER(device_work_comes_back_whole),
		IN_FOLDER(random_stacks_keep_their_frames),
		IN_FOLDER(texts_are_cleaned_and_bounded_in_the_file),
		IN_FOLDER(losses_add_up_and_notes_are_bounded),
		cmocka_unit_test(every_loss_is_described),
		IN_FOLDER(a_killed_writer_leaves_its_last_commit_even_without_the_log),
		IN_FOLDER(a_live_recording_can_be_read_and_then_finished),
		IN_FOLDER(a_failed_write_is_named_and_keeps_what_was_committed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
