/*
 * The input is a file's history: pieces that are parted by form feeds, each a letter and a text.
 * The map is read after each. A file that only grew must read the same as one that is read at once.
 */
#include "binary/perf_map.h"
#include "base/common.h"
#include "binary/jit_name.h"

#include <assert.h>
#include <sys/mman.h>

enum {
	MOST_PIECES = 16,
	MOST_LOOKUPS = 32,
};

struct history {
	int fd;
	struct perf_map *map;
	struct perf_map_growth growth;
	bool only_grew;
};

static void play(struct history *history, char letter, const char *text, size_t size)
{
	struct perf_map_growth *growth = &history->growth;
	int fd = history->fd;

	if (letter == 'r' || letter == 't') /* it is rewritten, or truncated too */
		assert(lseek(fd, 0, SEEK_SET) == 0 && (letter == 'r' || ftruncate(fd, 0) == 0));
	if (letter == 'h') /* a hole makes a long line */
		lseek(fd, 2 * PERF_MAP_LONGEST_LINE - size, SEEK_CUR);
	assert(write(fd, text, size) == (ssize_t)size);
	growth->size = lseek(fd, 0, SEEK_END);
	if (letter == 's' && !growth->until_ns) { /* an earlier process left it */
		growth->stale_size = growth->size;
		growth->stale_hash = perf_map_hash(fd, growth->size);
	}
	if (letter == 'c') /* it is cut between the look and the read */
		assert(ftruncate(fd, growth->size / 2) == 0);
	history->only_grew &= !strchr("rtsc", letter);
	growth->since_ns = growth->until_ns;
	growth->until_ns += 1000;
	assert(perf_map_read(history->map, fd, growth) <= growth->size);
}

static void check_name(const char *name)
{
	assert(*name && strlen(name) < PERF_MAP_LONGEST_LINE && !strpbrk(name, "\r\n"));
	for (enum jit_runtime runtime = JIT_NODE; runtime <= JIT_JVM; runtime++) {
		struct source_frame frame = jit_name_parse(runtime, name);

		assert(frame.name);
		free(frame.name);
		free(frame.file);
	}
}

static void check_address(struct history *history, struct perf_map *at_once, uint64_t address)
{
	uint64_t now_ns = history->growth.until_ns;
	const struct perf_map_entry *latest = perf_map_find(history->map, address, now_ns);
	const struct perf_map_entry *earlier = perf_map_find(history->map, address, now_ns / 2);
	const struct perf_map_entry *same = perf_map_find(at_once, address, now_ns);

	assert(!latest == !earlier && (!history->only_grew || !latest == !same));
	if (!latest)
		return;
	assert(address - latest->start < latest->size && address - earlier->start < earlier->size);
	assert(earlier->time_ns <= latest->time_ns && latest->time_ns <= now_ns);
	assert(!history->only_grew || strcmp(latest->name, same->name) == 0);
	check_name(latest->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	AUTO_FREE char *text = memcpy(calloc(size + 1, 1), bytes, size);
	struct history history = { fd, perf_map_new(), .only_grew = true };
	struct perf_map *at_once = perf_map_new();
	const char *next = text, *end = text + size;

	for (int i = 0; i < MOST_PIECES && next < end; i++) {
		const char *stop = memchr(next + 1, '\f', end - next - 1) ?: end;

		play(&history, *next, next + 1, stop - next - 1);
		next = stop + 1;
	}
	perf_map_read(at_once, fd, &(struct perf_map_growth){ .size = history.growth.size });
	next = text;
	for (int i = 0; i < MOST_LOOKUPS && next && next < end; i++) {
		char *rest;
		uint64_t start = strtoull(next + 1, &rest, 16), length = strtoull(rest, NULL, 16);

		check_address(&history, at_once, start);
		check_address(&history, at_once, start + length - i % 2);
		next = memchr(next + 1, '\n', end - next - 1);
	}
	perf_map_free(at_once);
	perf_map_free(history.map);
	return 0;
}
