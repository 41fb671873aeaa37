/* The merge, on rings and a side band that are laid out here as the kernel would. */
#include "unit.h"

#include "base/common.h"
#include "capture/merge.h"

#include <linux/bpf.h>

enum {
	RINGS = 5,
	RING_BYTES = 1 << 16,
	SIDE_BYTES = 4096,
	MOST = 1000
};

struct ring_record {
	uint32_t size, page;
	struct wire_header header;
};

struct exec_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	char name[16];
	uint64_t time_ns;
};

static struct fixture {
	struct {
		uint64_t consumer, producer;
		char data[RING_BYTES];
	} memory[RINGS];
	struct {
		struct perf_event_mmap_page page;
		char data[SIDE_BYTES];
	} side;
	struct ring rings[RINGS];
	struct cpu cpu;
	struct merge_entry heap[RINGS + 1];
	struct merge merge;
	struct capture_event seen[MOST];
	size_t count;
} world;

static void reset(void)
{
	memset(&world, 0, sizeof(world));
	for (size_t i = 0; i < RINGS; i++)
		world.rings[i] = (struct ring){ .consumer = &world.memory[i].consumer,
						.producer = &world.memory[i].producer,
						.data = world.memory[i].data,
						.size = RING_BYTES };
	world.side.page.data_offset = sizeof(world.side.page);
	world.cpu = (struct cpu){ .page = &world.side.page, .size = SIDE_BYTES };
	world.merge = (struct merge){ world.rings, RINGS, &world.cpu, 1, world.heap, 0 };
}

static struct ring_record *add_record(size_t ring, uint64_t time_ns)
{
	struct ring_record *record = (void *)world.memory[ring].data + world.memory[ring].producer;

	*record = (struct ring_record){ .size = sizeof(record->header), .header.time_ns = time_ns };
	world.memory[ring].producer += sizeof(*record);
	return record;
}

static void add_exec(uint64_t time_ns)
{
	struct exec_record record = {
		.header = { PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, sizeof(record) },
		.pid = time_ns,
		.time_ns = time_ns,
	};
	size_t at = world.side.page.data_head % SIDE_BYTES;
	size_t before_wrap = MIN(sizeof(record), SIDE_BYTES - at);

	memcpy(world.side.data + at, &record, before_wrap);
	memcpy(world.side.data, (char *)&record + before_wrap, sizeof(record) - before_wrap);
	world.side.page.data_head += sizeof(record);
}

static void keep(void *context __attribute__((unused)), const struct capture_event *event)
{
	world.seen[world.count++] = *event;
}

static bool deliver(uint64_t watermark_ns)
{
	return merge_deliver(&world.merge, watermark_ns, &(struct capture_handler){ keep, NULL });
}

TEST(events_come_once_in_order_and_none_past_the_watermark)
{
	uint64_t seed = 3;

	reset();
	for (uint64_t time_ns = 1; time_ns <= MOST; time_ns++) {
		size_t source = test_random(&seed) % (RINGS + 1);

		if (source == RINGS)
			add_exec(time_ns);
		else
			add_record(source, time_ns);
		if (time_ns % 50 == 0) {
			assert_true(deliver(time_ns - 20));
			assert_int_equal(world.count, time_ns - 20);
		}
	}
	assert_true(deliver(MOST));
	assert_true(world.side.page.data_tail > SIDE_BYTES);
	for (size_t i = 0; i < MOST; i++) {
		assert_int_equal(world.seen[i].time_ns, i + 1);
		if (world.seen[i].kind != CAPTURE_RECORD)
			assert_int_equal(world.seen[i].pid, i + 1);
	}
}

TEST(record_still_being_written_holds_back_later_ones)
{
	struct ring_record *busy;

	reset();
	add_record(0, 1);
	busy = add_record(0, 2);
	busy->size |= BPF_RINGBUF_BUSY_BIT;
	add_record(1, 3)->size |= BPF_RINGBUF_DISCARD_BIT;
	add_record(1, 4);
	assert_false(deliver(10));
	assert_int_equal(world.count, 1);
	busy->size &= ~BPF_RINGBUF_BUSY_BIT;
	assert_true(deliver(10));
	assert_int_equal(world.count, 3);
	assert_int_equal(world.seen[1].time_ns, 2);
	assert_int_equal(world.seen[2].time_ns, 4);
}

TEST(full_side_band_is_reported_before_the_kernel_says_so)
{
	size_t fitting = SIDE_BYTES / sizeof(struct exec_record);

	reset();
	for (size_t i = 1; i <= fitting; i++)
		add_exec(i);
	assert_true(deliver(MOST));
	assert_int_equal(world.count, fitting + 1);
	assert_int_equal(world.seen[fitting].kind, CAPTURE_MISSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_once_in_order_and_none_past_the_watermark),
		cmocka_unit_test(record_still_being_written_holds_back_later_ones),
		cmocka_unit_test(full_side_band_is_reported_before_the_kernel_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
