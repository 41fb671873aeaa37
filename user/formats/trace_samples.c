/* The samples of a trace, as a flame chart for each thread: a frame lasts while samples hold it. */
#include "formats/trace_events.h"

#include "base/clock.h"
#include "formats/words.h"

#define STEP_LIMIT UINT64_C(2000000000)

enum {
	/* Perfetto drops deeper slices. The middle of a deeper stack goes. */
	DEPTH_LIMIT = 250,
	KEPT_LEAVES = 50,

	SIZE_BUDGET = 200000000,
	SLICE_SIZE = 85, /* in bytes, without its name */
	WIDTH_CLASSES = 64,
};

struct sample {
	struct metric_event event;
	uint32_t owner;
};

/* Times are whole microseconds, which no reader's rounding can move out of their callers. */
struct slice {
	uint64_t start_us, end_us;
	uint32_t label;
};

struct chart {
	struct trace *trace;
	ARRAY(struct sample) samples; /* by thread, then by time */
	uint64_t period_ns;	      /* 0 if a sample's weight is its length */
	struct interner labels;	      /* a kind's byte, then the text */
	uint32_t *frame_labels, elision;
	uint64_t steps;
	bool elided;

	/* Narrower slices are only measured, by the logarithm of their width. */
	uint64_t least_us, sizes[WIDTH_CLASSES];
	ARRAY(struct slice) slices; /* of one thread, each before those within it */
	size_t open[DEPTH_LIMIT], depth;
	uint32_t frames[METRIC_FRAME_LIMIT];
};

static uint32_t add_label(struct chart *chart, enum frame_kind kind, const char *text)
{
	AUTO_FREE char *key = NULL;
	uint32_t id = 0;

	if (text && asprintf(&key, "%c%s", '0' + kind, text) >= 0)
		id = interner_add_text(&chart->labels, key, NULL);
	else
		key = NULL;
	chart->trace->out_of_memory |= !id;
	return id;
}

static uint32_t label_of(struct chart *chart, uint32_t id)
{
	const struct report *report = chart->trace->report;
	const struct profile_frame *frame = &report->profile->frames.items[id];

	if (!chart->frame_labels[id]) {
		AUTO_FREE char *text = profile_frame_text(frame, report->shape.lines);

		chart->frame_labels[id] = add_label(chart, frame->kind, text);
	}
	return chart->frame_labels[id];
}

/* Leaves the sample's labels in `frames`, root first, and returns their number. */
static size_t find_labels(struct chart *chart, const struct sample *sample)
{
	uint32_t *frames = chart->frames;
	size_t count = metric_event_frames(chart->trace->report->profile, &sample->event, frames);
	bool deep = count > DEPTH_LIMIT;

	chart->steps += count;
	if (deep) {
		memmove(frames + DEPTH_LIMIT - KEPT_LEAVES, frames + count - KEPT_LEAVES,
			KEPT_LEAVES * sizeof(*frames));
		count = DEPTH_LIMIT;
	}
	for (size_t i = 0; i < count; i++)
		frames[i] = label_of(chart, frames[i]);
	if (deep)
		frames[DEPTH_LIMIT - KEPT_LEAVES - 1] = chart->elision;
	chart->elided |= deep;
	return count;
}

static void close_slices(struct chart *chart, size_t depth, uint64_t end_us)
{
	while (chart->depth > depth) {
		size_t at = chart->open[--chart->depth];
		struct slice *slice = &chart->slices.items[at];
		uint64_t width_us = end_us - slice->start_us;

		slice->end_us = end_us;
		if (width_us >= chart->least_us)
			continue;
		/* Those within it were narrower still, so it is the last. */
		chart->slices.count = at;
		if (width_us)
			chart->sizes[63 - __builtin_clzl(width_us)] +=
				SLICE_SIZE + chart->labels.entries.items[slice->label - 1].size;
	}
}

static void move_to(struct chart *chart, const struct sample *sample, uint64_t start_us)
{
	size_t count = find_labels(chart, sample), shared = 0;

	if (chart->trace->out_of_memory || !array_reserve(&chart->slices, count)) {
		chart->trace->out_of_memory = true;
		return;
	}
	while (shared < MIN(count, chart->depth) &&
	       chart->slices.items[chart->open[shared]].label == chart->frames[shared])
		shared++;
	close_slices(chart, shared, start_us);
	for (; chart->depth < count; chart->depth++) {
		chart->open[chart->depth] = chart->slices.count;
		chart->slices.items[chart->slices.count++] =
			(struct slice){ start_us, 0, chart->frames[chart->depth] };
	}
}

static void put_slices(struct chart *chart, uint32_t thread)
{
	static const char *const categories[] = { "native",  "linux",  "mark",	 "jit",
						  "inlined", "python", "device", "range" };
	struct trace *trace = chart->trace;

	for (size_t i = 0; i < chart->slices.count && !ferror(trace->out); i++) {
		const struct slice *slice = &chart->slices.items[i];
		const char *label = interner_get(&chart->labels, slice->label);

		trace_open_slice(trace, trace_thread(trace, thread), categories[*label - '0'],
				 label + 1, slice->start_us * NS_PER_US,
				 (slice->end_us - slice->start_us) * NS_PER_US);
		trace_close_event(trace);
	}
	chart->slices.count = 0;
}

static uint64_t length_ns(const struct chart *chart, const struct sample *sample)
{
	const struct profile *profile = chart->trace->report->profile;
	uint32_t source = profile_process_of(profile, sample->event.thread)->source;
	uint32_t rate_hz = profile->sources.items[source].rate_hz;

	if (sample->event.wait)
		return sample->event.wait->duration_ns;
	if (rate_hz && !metric_is_idle(profile, chart->trace->report->shape.metric))
		return NS_PER_SECOND / rate_hz;
	return MAX(chart->period_ns ?: sample->event.weight, NS_PER_US);
}

static void draw(struct chart *chart)
{
	const struct sample *end = chart->samples.items + chart->samples.count;

	for (const struct sample *sample = chart->samples.items;
	     sample < end && chart->steps <= STEP_LIMIT && !chart->trace->out_of_memory; sample++) {
		uint64_t time_ns = sample->event.time_ns, length = length_ns(chart, sample);
		bool last = sample + 1 == end || sample[1].owner != sample->owner;
		/* Timers jitter, so only a longer gap means that the thread did not run. */
		bool timer = !last && !sample->event.wait &&
			     (chart->period_ns || sample[1].event.weight == sample->event.weight);

		if (!chart->depth || sample[-1].event.stack != sample->event.stack)
			move_to(chart, sample, time_ns / NS_PER_US);
		if (last || sample[1].event.time_ns - time_ns > length + (timer ? length / 2 : 0))
			close_slices(chart, 0, (time_ns + length) / NS_PER_US);
		if (last)
			put_slices(chart, sample->event.thread);
	}
}

static int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	return (a->event.time_ns > b->event.time_ns) - (a->event.time_ns < b->event.time_ns);
}

static int compare_gaps(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Samples of cycles or bytes have no length but the usual time between them. */
static uint64_t median_gap_ns(struct chart *chart)
{
	const struct sample *samples = chart->samples.items;
	AUTO_FREE uint64_t *gaps = calloc(chart->samples.count, sizeof(*gaps));
	size_t count = 0;

	chart->trace->out_of_memory |= !gaps;
	for (size_t i = 1; gaps && i < chart->samples.count; i++)
		if (samples[i].owner == samples[i - 1].owner)
			gaps[count++] = samples[i].event.time_ns - samples[i - 1].event.time_ns;
	if (!count)
		return NS_PER_MS;
	qsort(gaps, count, sizeof(*gaps), compare_gaps);
	return gaps[count / 2] ?: 1;
}

static void collect(struct chart *chart, uint32_t metric)
{
	struct trace *trace = chart->trace;
	const struct profile *profile = trace->report->profile;
	uint64_t untimed = 0;

	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);) {
		struct sample sample = { walk.event, trace_thread_key(trace, walk.event.thread) };

		sample.event.weight /= metric_divisor(&profile->metrics.items[metric]);
		if (walk.event.time_ns)
			trace->out_of_memory |= !array_push(&chart->samples, sample);
		else
			untimed++;
	}
	if (untimed)
		trace_warn(trace, "The trace lacks %s that came without a time.",
			   words_counted(untimed, "sample").text);
	if (!chart->samples.count)
		return;
	qsort(chart->samples.items, chart->samples.count, sizeof(struct sample), compare_samples);
	if (metric == METRIC_CPU || strcmp(profile->metrics.items[metric].unit, "nanoseconds") != 0)
		chart->period_ns = median_gap_ns(chart);
}

/* A viewer that is given too much shows nothing, so the narrowest slices make way. */
static void fit_budget(struct chart *chart)
{
	uint64_t size = 0;
	int class = WIDTH_CLASSES;

	chart->least_us = UINT64_MAX;
	draw(chart);
	while (class && (size += chart->sizes[class - 1]) <= SIZE_BUDGET)
		class --;
	chart->least_us = UINT64_C(1) << MIN(class, WIDTH_CLASSES - 1);
	if (class)
		trace_warn(chart->trace,
			   "To keep the trace small, frames that lasted less than %s count only in "
			   "their callers. A shorter span from --from and --to has them all.",
			   words_duration(chart->least_us * NS_PER_US).text);
}

int trace_put_samples(struct trace *trace, uint32_t metric, struct error *error)
{
	AUTO_FREE uint32_t *labels = calloc(trace->report->profile->frames.count, sizeof(*labels));
	AUTO_FREE struct chart *chart = calloc(1, sizeof(*chart));
	bool too_many;

	if (!labels || !chart)
		return error_no_memory(error);
	chart->trace = trace;
	chart->frame_labels = labels;
	chart->elision = add_label(chart, FRAME_MARK, "[frames left out]");
	collect(chart, metric);
	fit_budget(chart);
	too_many = chart->steps > STEP_LIMIT;
	chart->steps = 0;
	if (!too_many)
		draw(chart);
	if (chart->elided)
		trace_warn(trace, "In the trace, stacks of more than %d frames lack their middles.",
			   DEPTH_LIMIT);
	free(chart->samples.items);
	free(chart->slices.items);
	interner_clear(&chart->labels);
	if (too_many)
		return error_set(error, -E2BIG,
				 "the samples have more than 2 billion frames, too many for a "
				 "trace.\nNarrow them with --from and --to, --comm or --focus.");
	return 0;
}
