/* Batches that no shim of this release would send. */
#include "gpu/batch_reader.h"
#include "gpu/names.h"
#include "session_fixture.h"

#include <malloc.h>
#include <math.h>

static void add_one_of_each(struct fixture *f)
{
	begin(f);
	add_text(f, BATCH_RANGES, 2, "step|forward");
	add_launch(f, f->header.sequence + 1, BATCH_OF_KERNEL);
	add_number(f, BATCH_ALIAS, 77777777);
	add_operation(f, f->header.sequence + 1, 10);
	add_text(f, BATCH_STATUS, BATCH_WORKING, "");
}

/* From the heap and of the exact size, so that AddressSanitizer sees a read past the end. */
static void deliver_copy(struct fixture *f, size_t size)
{
	AUTO_FREE void *copy = memcpy(malloc(size ?: 1), f->bytes, size);

	gpu_session_add_batch(f->session, f->now_ns, copy, size);
}

static void spoil(struct fixture *f, int how)
{
	struct batch_text *text;

	switch (how) {
	case 0:
		add_operation(f, 1, 10)->name = 1;
		break;
	case 1:
		add_launch(f, 1, 0)->probability = 0;
		break;
	case 2:
		add_launch(f, 1, 0)->probability = NAN;
		break;
	case 3:
		add_launch(f, 1, 0)->record.size = 0;
		break;
	case 4:
		add_launch(f, 1, 0)->record.size += 8;
		break;
	case 5:
		add_record(f, BATCH_OPERATION, 0, 8);
		break;
	case 6:
		text = add_record(f, BATCH_NAME, 0, 8);
		memset(text->text, 'x', 4);
		break;
	case 7:
		add_text(f, BATCH_RANGES, 3, "a|b");
		break;
	case 8:
		((struct batch_device *)add_record(f, BATCH_DEVICE, 0, 120))->number = 64;
		break;
	default:
		for (int i = 0; i < BATCH_NAMES_MOST; i++)
			add_text(f, BATCH_NAME, 0, "x");
	}
}

SESSION_TEST(malformed_batch_is_dropped_whole_and_counted)
{
	for (int how = 0; how < 10; how++) {
		add_one_of_each(f);
		spoil(f, how);
		deliver_copy(f, seal(f));
	}
	assert_losses(f, "gpu_batch_malformed,10");
	assert_rows(f, "SELECT count(*) FROM launches", "0");
	add_one_of_each(f);
	deliver(f);
	assert_rows(f, "SELECT count(*) FROM operations", "1");
}

SESSION_TEST(every_truncation_is_refused)
{
	size_t size;

	add_one_of_each(f);
	size = seal(f);
	for (size_t cut = 0; cut < size; cut++)
		deliver_copy(f, cut);
	assert_int_equal(strtoul(query(f, "SELECT count FROM losses"), NULL, 10), size);
	assert_int_equal(batch_check(f->bytes, size), 0);
}

SESSION_TEST(later_releases_may_append_but_a_new_version_is_named)
{
	f->header.header_size += 16;
	f->size += 16;
	begin(f);
	add_record(f, 200, 0, 40);
	add_launch(f, 1, 0);
	add_operation(f, 1, 10)->record.size += 8;
	f->size += 8;
	deliver(f);
	assert_rows(f, "SELECT duration_ns, launch FROM operations", "10,1");
	f->header.version++;
	deliver(f);
	assert_non_null(strstr(f->warning, "later release"));
	assert_losses(f, "gpu_batch_malformed,1");
}

SESSION_TEST(damaged_batches_never_give_impossible_rows)
{
	uint64_t seed = 1;

	for (int round = 0; round < 50000; round++) {
		size_t size;

		add_one_of_each(f);
		size = seal(f);
		for (int hit = 0; hit <= round % 8; hit++)
			f->bytes[test_random(&seed) % size] = test_random(&seed);
		((struct batch_header *)f->bytes)->sequence = round + 1;
		deliver_copy(f, size);
		f->now_ns += NS_PER_MS;
	}
	finish(f);
	assert_rows(f,
		    "SELECT count(*) > 10000, min(start_ns) > 0, max(start_ns) < 100052e9, "
		    "min(duration_ns) >= 0, max(duration_ns) < 86403e9, min(bytes) >= 0 FROM "
		    "operations",
		    "1,1,1,1,1,1");
}

SESSION_TEST(flood_of_range_names_leaves_the_kernels_named)
{
	for (int number = 0; number < NAMES_ALLOWANCE / 100;) {
		for (int i = 0; i < 500; i++) {
			char name[32];

			sprintf(name, "step %d", number++);
			add_text(f, BATCH_RANGES, 1, name);
		}
		deliver(f);
	}
	begin(f);
	add_text(f, BATCH_RANGES, 1, "one more");
	add_launch(f, 1, 0);
	add_operation(f, 1, 10);
	deliver(f);
	assert_rows(f,
		    "SELECT o.name, s.name FROM gpu_operations o JOIN stack_frames s ON s.stack = "
		    "ranges",
		    "gemm," NAMES_TOO_MANY);
	assert_rows(f, "SELECT name FROM losses", "gpu_name");
}

static size_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

SESSION_TEST(what_never_matches_takes_bounded_memory)
{
	size_t before = heap_in_use();

	for (uint32_t id = 1; id < 3 * 600000;) {
		begin(f);
		for (int i = 0; i < 500; i++) {
			add_launch(f, id++, BATCH_OF_KERNEL);
			add_operation(f, id++, 1);
			gpu_session_add_stack(f->session, f->now_ns, id++, 1, 1);
		}
		deliver(f);
	}
	assert_in_range(heap_in_use() - before, 0, 32 << 20);
	gpu_session_finish(f->session, f->now_ns, true);
	assert_losses(f, "gpu_last_batch,1;gpu_no_launch,600000;gpu_no_work,600000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SESSION(malformed_batch_is_dropped_whole_and_counted),
		WITH_SESSION(every_truncation_is_refused),
		WITH_SESSION(later_releases_may_append_but_a_new_version_is_named),
		WITH_SESSION(damaged_batches_never_give_impossible_rows),
		WITH_SESSION(flood_of_range_names_leaves_the_kernels_named),
		WITH_SESSION(what_never_matches_takes_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
