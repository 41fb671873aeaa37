/* The waits of a trace: a track for each thread, with a slice for each wait. */
#include "formats/trace_events.h"

#include "base/clock.h"
#include "formats/words.h"
#include "profile/wait_places.h"

enum {
	/* About 200 MB. */
	MOST_WAITS = 1000000,
	WIDTH_CLASSES = 64,
};

struct placed_wait {
	const struct profile_wait *wait;
	uint32_t owner;
};

static int compare_waits(const void *left, const void *right)
{
	const struct placed_wait *a = left, *b = right;

	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	return (a->wait->start_ns > b->wait->start_ns) - (a->wait->start_ns < b->wait->start_ns);
}

/* The shortest make way. */
static uint64_t find_least_ns(struct trace *trace)
{
	const struct profile *profile = trace->report->profile;
	size_t counts[WIDTH_CLASSES] = { 0 }, kept = 0;
	int width = WIDTH_CLASSES - 1;

	if (profile->waits.count <= MOST_WAITS)
		return 0;
	for (size_t i = 0; i < profile->waits.count; i++)
		counts[63 - __builtin_clzl(profile->waits.items[i].duration_ns | 1)]++;
	while (width && (kept += counts[width - 1]) <= MOST_WAITS)
		width--;
	trace_warn(trace,
		   "To keep the trace small, it lacks the waits of less than %s. A shorter span "
		   "from --from and --to has them all.",
		   words_duration(UINT64_C(1) << width).text);
	return UINT64_C(1) << width;
}

/* Before exec, a process bears its parent's name: name each track by its latest. */
static void name_tracks(struct trace *trace)
{
	const struct profile *profile = trace->report->profile;
	AUTO_FREE bool *waited = calloc(profile->threads.count, sizeof(*waited));

	trace->out_of_memory |= !waited;
	for (size_t i = 0; waited && i < profile->waits.count; i++)
		waited[profile->waits.items[i].thread] = true;
	for (size_t id = profile->threads.count; waited && id--;)
		if (waited[id])
			trace_waits(trace, id);
}

static void add_arguments(struct trace *trace, const struct profile_wait *wait,
			  struct wait_frames frames)
{
	const struct profile *profile = trace->report->profile;
	AUTO_FREE char *caller = profile_frame_text(&profile->frames.items[frames.caller], true);

	trace->out_of_memory |= !caller;
	json_open_object(trace->json, "args");
	if (frames.caller && caller)
		trace_add_name(trace, "caller", caller);
	if (frames.kernel)
		trace_add_name(trace, "kernel", profile->frames.items[frames.kernel].name);
	if (wait->waker) {
		trace_add_name(trace, "waker", profile->threads.items[wait->waker].name);
		json_integer(trace->json, "waker_tid", profile->threads.items[wait->waker].tid);
	}
	if (wait->weight_ns != wait->duration_ns)
		json_integer(trace->json, "weight_ns", wait->weight_ns);
	yajl_gen_map_close(trace->json);
}

/* Times are whole microseconds, so that no reader's rounding makes two that abut overlap. */
static void put_waits(struct trace *trace, const struct placed_wait *waits, size_t count,
		      const struct wait_frames *frames)
{
	uint64_t reached_us = 0;

	for (size_t i = 0; i < count && !ferror(trace->out); i++) {
		const struct profile_wait *wait = waits[i].wait;
		uint64_t start_us = wait->start_ns / NS_PER_US;
		uint64_t end_us = (wait->start_ns + wait->duration_ns) / NS_PER_US;

		if (i && waits[i - 1].owner == waits[i].owner)
			start_us = MAX(start_us, reached_us);
		reached_us = MAX(start_us, end_us);
		if (end_us <= start_us)
			continue;
		trace_open_slice(trace, trace_waits(trace, wait->thread), "wait",
				 wait_state_name(wait->state), start_us * NS_PER_US,
				 (end_us - start_us) * NS_PER_US);
		add_arguments(trace, wait, frames[wait->stack]);
		trace_close_event(trace);
	}
}

void trace_put_waits(struct trace *trace)
{
	const struct profile *profile = trace->report->profile;
	AUTO_FREE struct placed_wait *waits = NULL;
	AUTO_FREE struct wait_frames *frames = NULL;
	uint64_t least_ns = find_least_ns(trace);
	size_t count = 0;

	if (!profile->waits.count)
		return;
	waits = calloc(profile->waits.count, sizeof(*waits));
	frames = wait_places_find_frames(profile);
	if (!waits || !frames) {
		trace->out_of_memory = true;
		return;
	}
	name_tracks(trace);
	for (size_t i = 0; i < profile->waits.count; i++) {
		const struct profile_wait *wait = &profile->waits.items[i];

		if (wait->duration_ns >= least_ns)
			waits[count++] =
				(struct placed_wait){ wait, trace_thread_key(trace, wait->thread) };
	}
	qsort(waits, count, sizeof(*waits), compare_waits);
	put_waits(trace, waits, count, frames);
}
