#include "agent/stitch.h"

#include "base/common.h"

/* Finds the first ID that had a key. Equal texts of a profile have one address. */
struct firsts {
	struct interner keys;
	ARRAY(uint32_t) ids;
	bool failed;
};

static uint32_t first_with(struct firsts *firsts, const void *key, size_t size, uint32_t id)
{
	bool added;
	uint32_t number = firsts->failed ? 0 : interner_add(&firsts->keys, key, size, &added);

	firsts->failed = !number || (added && !array_push(&firsts->ids, id));
	return firsts->failed ? id : firsts->ids.items[number - 1];
}

bool stitch_sources(struct profile *profile, size_t first_process)
{
	uint32_t index = profile->sources.count - 2;
	struct profile_source *source = &profile->sources.items[index];
	const struct profile_source *next = source + 1;

	if (next->command != source->command || next->target != source->target ||
	    next->host != source->host || next->kernel != source->kernel ||
	    next->rate_hz != source->rate_hz || next->gap_ns || next->start_ns < source->end_ns)
		return true;
	if (next->start_ns > source->end_ns &&
	    !array_push(&profile->gaps,
			(struct profile_gap){ source->end_ns, next->start_ns, index }))
		return false;
	source->gap_ns += next->start_ns - source->end_ns;
	source->end_ns = next->end_ns;
	source->cpus = MAX(source->cpus, next->cpus);
	source->complete &= next->complete;
	source->damaged |= next->damaged;
	for (size_t id = first_process; id < profile->processes.count; id++)
		profile->processes.items[id].source = index;
	profile->sources.count--;
	return true;
}

static uint32_t first_process(struct firsts *firsts, const struct profile *profile, uint32_t id)
{
	const struct sourced_process *row = &profile->processes.items[id];
	const uint64_t key[] = { row->source, row->process.pid, row->process.start_ns,
				 (uintptr_t)row->process.command, (uintptr_t)row->process.host };

	return id && row->process.start_ns ? first_with(firsts, key, sizeof(key), id) : id;
}

static uint32_t first_thread(struct firsts *firsts, const struct profile *profile, uint32_t id)
{
	const struct profile_thread *thread = &profile->threads.items[id];
	const uint64_t key[] = { (uint64_t)thread->process << 32 | thread->tid,
				 (uintptr_t)thread->process_name, (uintptr_t)thread->name,
				 thread->container };

	return first_with(firsts, key, sizeof(key), id);
}

static uint32_t first_frame(struct firsts *firsts, const struct profile *profile, uint32_t id)
{
	const struct profile_frame *frame = &profile->frames.items[id];

	return frame->kind == FRAME_DEVICE ? first_with(firsts, &frame->name, sizeof(void *), id)
					   : id;
}

static void renumber_events(struct profile *profile, const uint32_t *threads,
			    const uint32_t *frames)
{
	for (size_t i = 0; i < profile->samples.count; i++)
		profile->samples.items[i].thread = threads[profile->samples.items[i].thread];
	for (size_t i = 0; i < profile->waits.count; i++) {
		struct profile_wait *wait = &profile->waits.items[i];

		wait->thread = threads[wait->thread];
		wait->waker = threads[wait->waker];
	}
	for (size_t id = 0; id < profile->launches.count; id++)
		profile->launches.items[id].thread = threads[profile->launches.items[id].thread];
	for (size_t i = 0; i < profile->operations.count; i++) {
		struct profile_operation *operation = &profile->operations.items[i].operation;

		operation->thread = threads[operation->thread];
		operation->frame = frames[operation->frame];
	}
}

bool stitch_tasks(struct profile *profile)
{
	AUTO_FREE uint32_t *threads = calloc(profile->threads.count, sizeof(*threads));
	AUTO_FREE uint32_t *frames = calloc(profile->frames.count, sizeof(*frames));
	/* The three sorts of key differ in size, so one table serves. */
	struct firsts firsts = { 0 };

	if (!threads || !frames)
		return false;
	for (size_t id = 1; id < profile->threads.count; id++) {
		struct profile_thread *thread = &profile->threads.items[id];

		thread->process = first_process(&firsts, profile, thread->process);
		threads[id] = first_thread(&firsts, profile, id);
	}
	for (size_t id = 1; id < profile->frames.count; id++)
		frames[id] = first_frame(&firsts, profile, id);
	renumber_events(profile, threads, frames);
	interner_clear(&firsts.keys);
	free(firsts.ids.items);
	return !firsts.failed;
}
