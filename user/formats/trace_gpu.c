/* The device work of a trace, the calls that launched it, and the arrows between them. */
#include "formats/trace_events.h"

#include "formats/words.h"

enum {
	UNTIMED_CALL_NS = 1000,
	LANES_SEARCHED = 16,
	NAME_BYTES = 100000000, /* that the names of all operations may take */
	LEAST_NAME_LIMIT = 64,
	ARROW_LIMIT = 300000, /* a launch and its arrow take twice the room of the work */
};

/* A launch or an operation, on its way to a track. */
struct slice {
	uint64_t start_ns, end_ns;
	uint32_t owner, device, stream;
	uint32_t index;
};

/* When each lane of one track is next free. */
struct lanes {
	ARRAY(uint64_t) free_ns;
	size_t turn;
};

static int compare_tracks(const struct slice *a, const struct slice *b)
{
	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->stream > b->stream) - (a->stream < b->stream);
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	return compare_tracks(a, b)
		       ?: (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns)
		       ?: (a->index > b->index) - (a->index < b->index);
}

/* Tries the first lanes, and one of the others in turn, so that the search stays short. */
static uint32_t take_lane(struct trace *trace, struct lanes *lanes, const struct slice *slices,
			  size_t at)
{
	const struct slice *slice = &slices[at];
	size_t lane = 0, count;

	if (at && compare_tracks(slice - 1, slice))
		lanes->free_ns.count = 0;
	count = lanes->free_ns.count;
	while (lane < MIN(count, LANES_SEARCHED) && lanes->free_ns.items[lane] > slice->start_ns)
		lane++;
	if (lane == LANES_SEARCHED && count > LANES_SEARCHED) {
		lane += lanes->turn++ % (count - LANES_SEARCHED);
		lane = lanes->free_ns.items[lane] > slice->start_ns ? count : lane;
	}
	if (lane == count && !array_push(&lanes->free_ns, 0)) {
		trace->out_of_memory = true;
		return 0;
	}
	lanes->free_ns.items[lane] = MAX(slice->end_ns, slice->start_ns + 1);
	return lane;
}

static const struct profile_frame *leaf_of(const struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

/* The frame that says most about a launch: the innermost of Python, or else the call's caller. */
static uint32_t find_origin(const struct profile *profile, const uint32_t *python, uint32_t stack)
{
	return python[stack] ?: profile->stacks.items[profile->stacks.items[stack].parent].frame;
}

static void put_launch(struct trace *trace, struct trace_track track, const struct slice *slice,
		       const uint32_t *python)
{
	const struct profile *profile = trace->report->profile;
	const struct profile_launch *launch = &profile->launches.items[slice->index];
	uint32_t origin = find_origin(profile, python, launch->stack);

	trace_open_slice(trace, track, "cuda_runtime",
			 launch->stack ? leaf_of(profile, launch->stack)->name : "launch",
			 slice->start_ns, slice->end_ns - slice->start_ns);
	json_open_object(trace->json, "args");
	json_integer(trace->json, "correlation", slice->index);
	if (origin) {
		AUTO_FREE char *text = profile_frame_text(&profile->frames.items[origin], true);

		trace->out_of_memory |= !text;
		trace_add_name(trace, "from", text ?: "");
	}
	if (launch->ranges)
		trace_add_name(trace, "range", leaf_of(profile, launch->ranges)->name);
	yajl_gen_map_close(trace->json);
	trace_close_event(trace);
}

/* Fills `tracks`, by launch. A filter keeps the launches of the work that it keeps. */
static void put_launches(struct trace *trace, struct slice *slices, struct trace_track *tracks)
{
	const struct profile *profile = trace->report->profile;
	AUTO_FREE uint32_t *python = calloc(profile->stacks.count, sizeof(*python));
	AUTO_FREE bool *used = calloc(profile->launches.count, sizeof(*used));
	struct lanes lanes = { 0 };
	size_t count = 0;

	if (!python || !used) {
		trace->out_of_memory = true;
		return;
	}
	for (size_t id = 1; id < profile->stacks.count; id++)
		python[id] = leaf_of(profile, id)->kind == FRAME_PYTHON
				     ? profile->stacks.items[id].frame
				     : python[profile->stacks.items[id].parent];
	for (size_t i = 0; i < profile->operations.count; i++)
		used[profile->operations.items[i].operation.launch] = true;
	for (size_t id = 1; id < profile->launches.count; id++) {
		const struct profile_launch *launch = &profile->launches.items[id];
		uint64_t end_ns = launch->end_ns > launch->start_ns
					  ? launch->end_ns
					  : launch->start_ns + UNTIMED_CALL_NS;

		if (used[id] || !profile->filtered)
			slices[count++] = (struct slice){ launch->start_ns,
							  end_ns,
							  trace_thread_key(trace, launch->thread),
							  0,
							  0,
							  id };
	}
	qsort(slices, count, sizeof(*slices), compare_slices);
	for (size_t i = 0; i < count; i++) {
		uint32_t id = slices[i].index;

		tracks[id] = trace_launches(trace, profile->launches.items[id].thread,
					    take_lane(trace, &lanes, slices, i));
		put_launch(trace, tracks[id], &slices[i], python);
	}
	free(lanes.free_ns.items);
}

static void put_operation(struct trace *trace, struct trace_track track,
			  const struct profile_operation *work)
{
	/* As PyTorch's traces have them, which many scripts read. */
	static const char *const categories[] = { [OPERATION_KERNEL] = "kernel",
						  [OPERATION_COPY] = "gpu_memcpy",
						  [OPERATION_MEMSET] = "gpu_memset" };

	trace_open_slice(trace, track, categories[work->kind],
			 trace->report->profile->frames.items[work->frame].name, work->start_ns,
			 work->duration_ns);
	json_open_object(trace->json, "args");
	json_integer(trace->json, "stream", work->stream);
	if (work->launch)
		json_integer(trace->json, "correlation", work->launch);
	if (work->bytes)
		json_integer(trace->json, "bytes", work->bytes);
	if (work->graph)
		json_integer(trace->json, "graph id", work->graph);
	yajl_gen_map_close(trace->json);
	trace_close_event(trace);
}

/*
 * Each end lies just inside its slice, so that it does not matter how a reader breaks ties. False
 * if the work was over before its launch, as the error of two clocks can make it seem.
 */
static bool put_arrow(struct trace *trace, const struct slice *slice, struct trace_track track,
		      const struct profile_launch *launch, struct trace_track launch_track)
{
	uint64_t tail_ns = launch->start_ns + (launch->end_ns != launch->start_ns + 1);
	uint64_t head_ns = MAX(slice->start_ns + (slice->end_ns > slice->start_ns + 1), tail_ns);

	if (head_ns >= MAX(slice->end_ns, slice->start_ns + 1))
		return false;
	trace_put_arrow(trace, launch_track, slice->index + 1, false, tail_ns);
	trace_put_arrow(trace, track, slice->index + 1, true, head_ns);
	return true;
}

/* Without `tracks`, those of the launches, there are no arrows. */
static void put_operations(struct trace *trace, struct slice *slices,
			   const struct trace_track *tracks)
{
	const struct profile *profile = trace->report->profile;
	struct lanes lanes = { 0 };
	uint64_t early = 0;

	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct profile_operation *work = &profile->operations.items[i].operation;

		slices[i] = (struct slice){ work->start_ns,
					    work->start_ns + work->duration_ns,
					    trace_process_key(trace, work->thread),
					    work->device,
					    work->stream,
					    i };
	}
	qsort(slices, profile->operations.count, sizeof(*slices), compare_slices);
	for (size_t i = 0; i < profile->operations.count && !ferror(trace->out); i++) {
		const struct profile_operation *work =
			&profile->operations.items[slices[i].index].operation;
		struct trace_track track =
			trace_stream(trace, work, take_lane(trace, &lanes, slices, i));

		put_operation(trace, track, work);
		if (work->launch && tracks)
			early += !put_arrow(trace, &slices[i], track,
					    &profile->launches.items[work->launch],
					    tracks[work->launch]);
	}
	if (early)
		trace_warn(trace, "The trace has no arrow for %s that ended before the launch.",
			   words_counted(early, "operation").text);
	free(lanes.free_ns.items);
}

void trace_put_gpu(struct trace *trace)
{
	const struct profile *profile = trace->report->profile;
	size_t most =
		MAX(profile->filtered ? 1 : profile->launches.count, profile->operations.count);
	bool arrows = most <= ARROW_LIMIT || profile->launches.count == 1;
	AUTO_FREE struct slice *slices = calloc(most, sizeof(*slices));
	AUTO_FREE struct trace_track *tracks = calloc(profile->launches.count, sizeof(*tracks));

	if (!slices || !tracks) {
		trace->out_of_memory = true;
		return;
	}
	/* The format repeats a name in each event, and templates make names of kilobytes. */
	trace->name_limit = MAX(NAME_BYTES / most, LEAST_NAME_LIMIT);
	if (arrows)
		put_launches(trace, slices, tracks);
	else
		trace_warn(trace,
			   "To keep the trace small, it has all device work but no launches or "
			   "arrows. A span from --from and --to with up to %s operations has them.",
			   words_count(ARROW_LIMIT).text);
	put_operations(trace, slices, arrows ? tracks : NULL);
	if (trace->cut_names)
		trace_warn(trace,
			   "To keep the trace small, names of device work are cut at %zu "
			   "characters. A shorter span from --from and --to has longer ones.",
			   trace->name_limit);
}
