#include "gpu/idle.h"

#include "base/clock.h"
#include "base/radix_sort.h"
#include "gpu/idle_blame.h"
#include "profile/loss.h"
#include "profile/metric.h"

#define BRIEF_CALL_NS NS_PER_MS
#define ENDINGS (1 << 16)
#define FETCH_AHEAD 8
/* A process that stays unseen for longer is one that is not recorded. It must not hide all gaps. */
#define LATE_START_MOST_NS (60 * NS_PER_SECOND)

struct call {
	uint64_t end_ns;
	bool estimated;
	bool has_started; /* some of its work has */
};

/* The stacks of a kind of gap. A job has few kinds, so this saves most of the grafting. */
struct ending {
	uint32_t ranges, stack, frame;
	uint32_t parts[IDLE_PARTS]; /* or 0 */
};

struct sweep {
	struct profile *profile;
	struct idle *idle;
	struct idle_blame blame;
	struct call *calls;	/* by launch */
	struct ending *endings; /* by a hash, and each evicts the last */
	/* By start. Each end is the latest so far, so that the ends are in order too. */
	ARRAY(struct profile_loss_span) late_starts;
};

int idle_list_metric(struct profile *profile, const char *asked, struct error *error)
{
	const struct profile_metric metric = { .name = IDLE_METRIC_NAME, .unit = "nanoseconds" };
	bool wanted = asked && strcmp(asked, metric.name) == 0;

	for (size_t id = 0; wanted && id < profile->metrics.count; id++)
		wanted = strcmp(profile->metrics.items[id].name, metric.name) != 0;
	if (!wanted && !profile->operations.count)
		return 0;
	if (!array_push(&profile->metrics, metric))
		return error_no_memory(error);
	profile->idle_metric = profile->metrics.count - 1;
	return 0;
}

/* NCCL's kernels, and those of AMD's port of it. */
static bool is_communication(const struct profile_frame *frame)
{
	return frame->kind == FRAME_DEVICE &&
	       (strstr(frame->name, "ncclKernel") || strstr(frame->name, "ncclDevKernel") ||
		starts_with(frame->name, "nccl") || starts_with(frame->name, "void nccl") ||
		strstr(frame->name, "rccl") || strstr(frame->name, "mscclKernel"));
}

static bool list_spans(const struct profile *profile, struct idle *idle)
{
	AUTO_FREE bool *communicates = calloc(profile->frames.count, sizeof(*communicates));

	if (!communicates || !array_reserve(&idle->spans, profile->operations.count))
		return false;
	for (size_t id = 0; id < profile->frames.count; id++)
		communicates[id] = is_communication(&profile->frames.items[id]);
	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct profile_operation *work = &profile->operations.items[i].operation;

		idle->spans.items[idle->spans.count++] = (struct idle_span){
			.start_ns = work->start_ns,
			.end_ns = work->start_ns + work->duration_ns,
			.device = work->device,
			.thread = work->thread,
			.operation = i,
			.is_communication = communicates[work->frame],
		};
	}
	return radix_sort(idle->spans.items, idle->spans.count, start_ns) &&
	       radix_sort(idle->spans.items, idle->spans.count, device);
}

/*
 * The shim times a kernel's launch if it takes the stack, or if the call may have been long.
 * Another borrows the duration of the last brief one of its class that was drawn, but ended before
 * its thread's next launch began.
 */
static bool time_calls(const struct profile *profile, struct call *calls)
{
	const struct profile_launch *launches = profile->launches.items;
	AUTO_FREE uint32_t *lasts = calloc(profile->threads.count, sizeof(*lasts));
	struct hash_map durations = { 0 }; /* 1 more than each */
	bool done = lasts;

	for (size_t id = 1; done && id < profile->launches.count; id++) {
		const struct profile_launch *launch = &launches[id];
		uint64_t class = (uint64_t)profile->threads.items[launch->thread].process << 32 |
				 launch->launch_class;
		uint32_t last = lasts[launch->thread];

		calls[id].end_ns = MAX(launch->end_ns, launch->start_ns);
		calls[id].estimated = !launch->end_ns && launch->probability < 1;
		if (calls[id].estimated)
			calls[id].end_ns += (hash_map_get(&durations, class) ?: 1) - 1;
		else if (launch->stack && calls[id].end_ns - launch->start_ns < BRIEF_CALL_NS)
			done = hash_map_put(&durations, class,
					    calls[id].end_ns - launch->start_ns + 1);
		if (calls[last].estimated && launches[last].start_ns <= launch->start_ns)
			calls[last].end_ns = MIN(calls[last].end_ns, launch->start_ns);
		lasts[launch->thread] = id;
	}
	hash_map_clear(&durations);
	return done;
}

/* The first of the profile's gaps that is of a later source, or ends after this time. */
static size_t find_gap(const struct profile *profile, uint32_t source, uint64_t time_ns)
{
	size_t low = 0, high = profile->gaps.count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct profile_gap *gap = &profile->gaps.items[middle];

		if (gap->source != source ? gap->source > source : gap->end_ns > time_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* A device may have done anything between two recordings. */
static bool was_watched(const struct profile *profile, const struct idle_span *last,
			const struct idle_span *next)
{
	uint32_t before = profile_process_of(profile, last->thread)->source;
	uint32_t after = profile_process_of(profile, next->thread)->source;
	size_t gap = find_gap(profile, after, last->end_ns);

	if (before != after &&
	    profile->sources.items[before].end_ns < profile->sources.items[after].start_ns)
		return false;
	return gap == profile->gaps.count || profile->gaps.items[gap].source != after ||
	       profile->gaps.items[gap].start_ns >= next->start_ns;
}

static bool list_late_starts(struct sweep *sweep)
{
	const char *name = loss_describe(LOSS_GPU_LATE_START)->name;
	struct profile_loss_span *spans;

	for (size_t i = 0; i < sweep->profile->loss_spans.count; i++) {
		struct profile_loss_span span = sweep->profile->loss_spans.items[i];

		if (strcmp(span.name, name) == 0 &&
		    span.end_ns - span.start_ns <= LATE_START_MOST_NS &&
		    !array_push(&sweep->late_starts, span))
			return false;
	}
	spans = sweep->late_starts.items;
	if (spans && !radix_sort(spans, sweep->late_starts.count, start_ns))
		return false;
	for (size_t i = 1; spans && i < sweep->late_starts.count; i++)
		spans[i].end_ns = MAX(spans[i].end_ns, spans[i - 1].end_ns);
	return true;
}

/* Until a process is traced, nothing says which device it keeps busy, or for how long. */
static bool meets_late_start(const struct sweep *sweep, uint64_t start_ns, uint64_t end_ns)
{
	size_t low = 0, high = sweep->late_starts.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sweep->late_starts.items[middle].end_ns > start_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low < sweep->late_starts.count && sweep->late_starts.items[low].start_ns < end_ns;
}

/* Of the operations that start together with `first`, the one that was launched first. */
static const struct attributed_operation *find_ender(const struct sweep *sweep, size_t first)
{
	const struct profile *profile = sweep->profile;
	const struct idle_span *spans = sweep->idle->spans.items;
	const struct attributed_operation *ender = NULL;
	uint64_t earliest_ns = UINT64_MAX;

	for (size_t i = first;
	     i < sweep->idle->spans.count && spans[i].device == spans[first].device &&
	     spans[i].start_ns == spans[first].start_ns;
	     i++) {
		const struct attributed_operation *row =
			&profile->operations.items[spans[i].operation];
		uint32_t launch = row->operation.launch;
		uint64_t time_ns = launch ? profile->launches.items[launch].start_ns : UINT64_MAX;

		if (!ender || time_ns < earliest_ns) {
			ender = row;
			earliest_ns = time_ns;
		}
	}
	return ender;
}

static struct ending *find_ending(struct sweep *sweep, const struct attributed_operation *row)
{
	const struct ending wanted = {
		.ranges = sweep->profile->launches.items[row->operation.launch].ranges,
		.stack = row->stack,
		.frame = row->operation.frame,
	};
	uint64_t hash = hash_mix((uint64_t)wanted.stack << 32 | wanted.frame, wanted.ranges);
	struct ending *ending = &sweep->endings[hash % ENDINGS];

	if (memcmp(ending, &wanted, offsetof(struct ending, parts)) != 0)
		*ending = wanted;
	return ending;
}

/* These parts go under the launch, and end in the work that was awaited. */
static void put_launched(struct sweep *sweep, struct idle_gap gap, enum idle_part part,
			 struct ending *ending)
{
	struct grafter *grafter = &sweep->blame.grafter;

	if (gap.start_ns >= gap.end_ns)
		return;
	if (!ending->parts[part]) {
		uint32_t stack = graft_stack(grafter, sweep->idle->parts[part], ending->ranges);

		if (part != IDLE_UNKNOWN)
			stack = graft_stack(grafter, stack,
					    ending->stack ?: PROFILE_NO_LAUNCH_STACK);
		ending->parts[part] = graft_frame(grafter, stack, ending->frame);
	}
	idle_blame_put(&sweep->blame, gap, ending->parts[part]);
}

static void split(struct sweep *sweep, uint64_t start_ns, const struct attributed_operation *row)
{
	const struct profile_operation *work = &row->operation;
	const struct profile_launch *launch = &sweep->profile->launches.items[work->launch];
	const struct call *call = &sweep->calls[work->launch];
	struct idle_gap late = { start_ns, work->start_ns, work->device, work->thread };
	struct ending *ending = find_ending(sweep, row);
	struct idle_gap in_call, after;

	if (!work->launch) {
		put_launched(sweep, late, IDLE_UNKNOWN, ending);
		return;
	}
	late.thread = launch->thread;
	in_call = after = late;
	late.end_ns = in_call.start_ns = MIN(MAX(launch->start_ns, start_ns), work->start_ns);
	in_call.end_ns = after.start_ns = MIN(MAX(call->end_ns, start_ns), work->start_ns);
	if (late.start_ns < late.end_ns)
		idle_blame_host(&sweep->blame, late);
	put_launched(sweep, in_call, IDLE_IN_CALL, ending);
	put_launched(sweep, after, work->graph && call->has_started ? IDLE_IN_GRAPH : IDLE_QUEUED,
		     ending);
	if (call->estimated)
		sweep->idle->estimated_ns += work->start_ns - late.end_ns;
}

/* A device's rows lie far apart. GCC would drop a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void fetch_ahead(const struct sweep *sweep,
							      size_t index)
{
	const struct attributed_operation *rows = sweep->profile->operations.items, *far;
	const struct idle_span *spans = sweep->idle->spans.items;
	uint32_t launch;

	if (index + FETCH_AHEAD + FETCH_AHEAD >= sweep->idle->spans.count)
		return;
	far = &rows[spans[index + FETCH_AHEAD + FETCH_AHEAD].operation];
	__builtin_prefetch(far);
	__builtin_prefetch(&far->stack);
	launch = rows[spans[index + FETCH_AHEAD].operation].operation.launch;
	__builtin_prefetch(&sweep->profile->launches.items[launch]);
	__builtin_prefetch(&sweep->profile->launches.items[launch].ranges);
	__builtin_prefetch(&sweep->calls[launch]);
}

static void find_gaps(struct sweep *sweep)
{
	const struct attributed_operation *rows = sweep->profile->operations.items;
	const struct idle_span *last = NULL; /* the one of this device that has ended last */

	for (size_t i = 0; i < sweep->idle->spans.count; i++) {
		struct idle_span *span = &sweep->idle->spans.items[i];

		fetch_ahead(sweep, i);
		if (last && last->device != span->device)
			last = NULL;
		if (last && span->start_ns > last->end_ns) {
			span->follows_hole = !was_watched(sweep->profile, last, span) ||
					     meets_late_start(sweep, last->end_ns, span->start_ns);
			if (!span->follows_hole)
				split(sweep, last->end_ns, find_ender(sweep, i));
		}
		if (!last || span->end_ns > last->end_ns)
			last = span;
		sweep->calls[rows[span->operation].operation.launch].has_started = true;
	}
}

int idle_analyze(struct profile *profile, struct idle *idle, struct error *error)
{
	AUTO_FREE struct call *calls = NULL;
	AUTO_FREE struct ending *endings = NULL;
	struct sweep sweep = { .profile = profile, .idle = idle };
	bool done;

	*idle = (struct idle){ 0 };
	for (size_t i = 0; i < profile->notes.count; i++)
		idle->is_filtered_copy |=
			strcmp(profile->notes.items[i], PROFILE_FILTERED_NOTE) == 0;
	if (!profile->operations.count || idle->is_filtered_copy)
		return 0;
	sweep.calls = calls = calloc(profile->launches.count, sizeof(*calls));
	sweep.endings = endings = calloc(ENDINGS, sizeof(*endings));
	done = idle_blame_init(&sweep.blame, profile, idle) && calls && endings &&
	       time_calls(profile, calls) && list_spans(profile, idle) && list_late_starts(&sweep);
	if (done) {
		find_gaps(&sweep);
		idle_blame_finish(&sweep.blame);
	}
	idle_blame_clear(&sweep.blame);
	free(sweep.late_starts.items);
	if (!done || sweep.blame.out_of_memory)
		return error_no_memory(error);
	if (sweep.blame.overflowed)
		return error_set(error, -EOVERFLOW,
				 "the devices' idle time passes the limit of 2^62 ns.");
	idle->is_known = true;
	return 0;
}

void idle_clear(struct idle *idle)
{
	free(idle->spans.items);
	free(idle->witnesses.items);
	*idle = (struct idle){ 0 };
}
