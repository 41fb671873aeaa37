/*
 * A libFuzzer target for one reader, READER, or without that for recognition and gzip too. Whatever
 * is accepted must be a sound profile, whose call trees add up.
 */
#include "formats/import.h"
#include "formats/importer.h"
#include "gpu/attribution.h"
#include "profile/call_tree.h"

#include <assert.h>
#include <sys/mman.h>

static int read_input(struct profile *profile, int fd, struct error *error)
{
#ifdef READER
	struct input_stream in;
	int result =
		input_stream_open(&in, fd, "input", error) ?: importer_run(profile, &in, READER);

	input_stream_close(&in);
	return result;
#else
	char path[32];

	sprintf(path, "/proc/self/fd/%d", fd);
	return import_file(profile, path, error);
#endif
}

static void check_tables(const struct profile *profile)
{
	for (size_t id = 1; id < profile->stacks.count; id++)
		assert(profile->stacks.items[id].parent < id &&
		       profile->stacks.items[id].frame < profile->frames.count);
	for (size_t id = 0; id < profile->frames.count; id++) {
		assert(profile->frames.items[id].module < profile->modules.count);
		for (const char *at = profile->frames.items[id].name; *at; at++)
			assert((unsigned char)*at >= ' ');
	}
	for (size_t id = 0; id < profile->threads.count; id++)
		assert(profile->threads.items[id].process < profile->processes.count);
}

static void check_metric(const struct profile *profile, uint32_t metric)
{
	const struct call_shape shape = { .metric = metric,
					  .groups = { GROUP_THREAD, GROUP_DEVICE },
					  .group_count = 2 };
	uint64_t total = 0, start_ns, end_ns;
	struct call_tree tree;
	struct error error;

	profile_span(profile, &start_ns, &end_ns);
	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);) {
		assert(walk.event.stack && walk.event.stack < profile->stacks.count);
		assert(walk.event.thread < profile->threads.count);
		assert(!walk.event.time_ns ||
		       (walk.event.time_ns >= start_ns && walk.event.time_ns <= end_ns));
		total += walk.event.weight;
	}
	assert(metric < METRIC_FIRST_IMPORTED || total == profile->metrics.items[metric].total);
	assert(call_tree_build(profile, &shape, &tree, &error) == 0 && tree.total == total);
	call_tree_clear(&tree);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	struct profile *profile = profile_new();
	struct error error = { "" };

	assert(profile && pwrite(fd, bytes, size, 0) == (ssize_t)size);
	if (read_input(profile, fd, &error)) {
		assert(*error.message);
	} else {
		assert(gpu_attribute(profile, &error) == 0);
		check_tables(profile);
		for (uint32_t metric = METRIC_GPU; metric < MIN(profile->metrics.count, 6);
		     metric++)
			check_metric(profile, metric);
	}
	profile_free(profile);
	return 0;
}
