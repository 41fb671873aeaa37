/*
 * Turns a trace's spans into stacks. A thread's stack at any moment is its open spans, in the order
 * in which they began. They need not nest: an annotation begins within one call and ends in
 * another.
 */
#include "formats/kineto.h"

enum {
	RELEASE_STEP = 1 << 16, /* spans that are used up before their memory is given back */
	RESTACKS_PER_SPAN = 32, /* on average */
	FREE_RESTACKS = 1 << 22,
};

struct open_span {
	int64_t end_ns;
	uint32_t frame, correlation;
	uint32_t stack;
	uint32_t first_to_end; /* the level, at or below this one */
};

struct call {
	int64_t start_ns, end_ns;
	uint32_t correlation, thread, stack;
	uint32_t launch; /* 0 until it is found to have work */
};

struct builder {
	struct kineto_trace *trace;
	struct importer *importer;
	uint32_t metric, thread;
	int64_t now_ns;
	uint64_t restacks;
	ARRAY(struct open_span) open;
	ARRAY(struct call) calls;
	struct hash_map devices;
};

/* The last to begin comes first, so that the array can shrink as it is used. */
static int compare_spans(const void *left, const void *right)
{
	const struct kineto_span *a = right, *b = left;

	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	if (a->end_ns != b->end_ns)
		return a->end_ns > b->end_ns ? -1 : 1;
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static void stack_level(struct builder *builder, size_t level)
{
	struct open_span *open = builder->open.items, *span = &open[level];

	span->stack = importer_child(builder->importer, level ? span[-1].stack : 0, span->frame);
	span->first_to_end = level && open[span[-1].first_to_end].end_ns < span->end_ns
				     ? span[-1].first_to_end
				     : level;
}

/* Gives the time up to `time_ns` to the stack that is open. */
static void spend(struct builder *builder, int64_t time_ns)
{
	if (builder->open.count)
		importer_sample(builder->importer,
				(struct weighted_sample){
					.time_ns = builder->trace->base_ns + builder->now_ns,
					.weight = time_ns - builder->now_ns,
					.metric = builder->metric,
					.thread = builder->thread,
					.stack = builder->open.items[builder->open.count - 1].stack,
				},
				0);
	builder->now_ns = time_ns;
}

static void close_until(struct builder *builder, int64_t time_ns)
{
	struct open_span *open = builder->open.items;

	while (builder->open.count && !importer_failed(builder->importer)) {
		size_t level = open[builder->open.count - 1].first_to_end;

		if (open[level].end_ns > time_ns)
			break;
		spend(builder, open[level].end_ns);
		builder->open.count--;
		builder->restacks += builder->open.count - level;
		for (; level < builder->open.count; level++) {
			open[level] = open[level + 1];
			stack_level(builder, level);
		}
		if (builder->restacks >
		    FREE_RESTACKS + RESTACKS_PER_SPAN * builder->importer->events)
			importer_refuse(
				builder->importer, -E2BIG,
				"has too many spans that overlap on one thread without nesting.");
	}
}

static void open_span(struct builder *builder, const struct kineto_span *span)
{
	struct importer *importer = builder->importer;
	size_t level = builder->open.count;
	struct open_span entry = { span->end_ns, span->frame, span->correlation, 0, 0 };
	struct call call = {
		span->start_ns, span->end_ns, span->correlation, builder->thread, 0, 0
	};

	/* The driver's call within the runtime's is the same launch. */
	if (level && builder->open.items[level - 1].correlation == span->correlation)
		call.correlation = 0;
	spend(builder, span->start_ns);
	if (level == PROFILE_DEPTH_LIMIT)
		importer->losses[IMPORT_TOO_DEEP]++;
	else if (importer_check(importer, array_push(&builder->open, entry)))
		stack_level(builder, level);
	else
		return;
	call.stack = builder->open.items[builder->open.count - 1].stack;
	if (call.correlation)
		importer_check(importer, array_push(&builder->calls, call));
}

static uint32_t find_thread(struct builder *builder, uint32_t pid, uint32_t tid)
{
	const struct kineto_trace *trace = builder->trace;
	struct imported_task task = { pid, tid, .rank = trace->rank };

	task.process_name = hash_map_get_pointer(&trace->process_names, pid)
				    ?: importer_text(builder->importer, slice_of("[unknown]"));
	task.name = hash_map_get_pointer(&trace->thread_names, kineto_thread_key(pid, tid))
			    ?: task.process_name;
	return importer_thread(builder->importer, &task);
}

static void sweep(struct builder *builder, struct kineto_thread *thread)
{
	qsort(thread->spans.items, thread->spans.count, sizeof(*thread->spans.items),
	      compare_spans);
	builder->thread = find_thread(builder, thread->pid, thread->tid);
	while (thread->spans.count && !importer_failed(builder->importer)) {
		struct kineto_span span = thread->spans.items[--thread->spans.count];

		close_until(builder, span.start_ns);
		open_span(builder, &span);
		if (thread->spans.count % RELEASE_STEP == 0)
			thread->spans.items = reallocarray(thread->spans.items,
							   thread->spans.count + 1, sizeof(span))
						      ?: thread->spans.items;
	}
	close_until(builder, INT64_MAX);
}

static int compare_calls(const void *left, const void *right)
{
	const struct call *a = left, *b = right;

	if (a->correlation != b->correlation)
		return a->correlation < b->correlation ? -1 : 1;
	return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* IDs wrap, and merged traces repeat them: the last call before the work is taken, or the first. */
static struct call *find_call(const struct builder *builder, uint32_t correlation, int64_t time_ns)
{
	const struct call wanted = { .start_ns = time_ns, .correlation = correlation };
	struct call *calls = builder->calls.items;
	size_t low = 0, high = builder->calls.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_calls(&calls[middle], &wanted) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (low && calls[low - 1].correlation == correlation)
		return &calls[low - 1];
	return low < builder->calls.count && calls[low].correlation == correlation ? &calls[low]
										   : NULL;
}

static uint32_t find_device(struct builder *builder, uint32_t number)
{
	const struct kineto_trace *trace = builder->trace;
	struct profile *profile = builder->importer->profile;
	uint32_t id = hash_map_get(&builder->devices, number);
	struct profile_device device = { .uuid = "" };
	const char *model;
	char name[256];

	if (id)
		return id;
	/* A trace has no UUIDs, so the name must tell devices apart. */
	model = hash_map_get_pointer(&trace->device_names, number);
	snprintf(name, sizeof(name), "%.150s (device %u%s%.20s)", model && *model ? model : "GPU",
		 number, trace->rank ? " of rank " : "", trace->rank ?: "");
	device.name = importer_text(builder->importer, slice_of(name));
	id = profile->devices.count;
	importer_check(builder->importer, array_push(&profile->devices, device) &&
						  hash_map_put(&builder->devices, number, id));
	return id;
}

static void join(struct builder *builder, struct profile_operation *work, struct call *call)
{
	struct profile *profile = builder->importer->profile;
	const char *name = profile->frames.items[profile->stacks.items[call->stack].frame].name;

	if (!call->launch) {
		const struct profile_launch launch = {
			.start_ns = builder->trace->base_ns + call->start_ns,
			.end_ns = builder->trace->base_ns + call->end_ns,
			.thread = call->thread,
			.correlation = call->correlation,
			.stack = call->stack,
			.probability = 1,
		};

		call->launch = profile->launches.count;
		importer_check(builder->importer, array_push(&profile->launches, launch));
	}
	work->launch = call->launch;
	work->thread = call->thread;
	/* Most traces say only that it was a graph, not which. */
	work->graph = work->graph ?: strstr(name, "GraphLaunch") != NULL;
}

static void join_operations(struct builder *builder)
{
	const struct kineto_trace *trace = builder->trace;
	struct importer *importer = builder->importer;
	struct profile *profile = importer->profile;
	uint32_t pid = trace->threads.count ? trace->threads.items[0].pid : 0;

	if (builder->calls.count) {
		qsort(builder->calls.items, builder->calls.count, sizeof(struct call),
		      compare_calls);
		pid = profile_process_of(profile, builder->calls.items[0].thread)->process.pid;
	}
	for (size_t i = trace->first_operation;
	     i < profile->operations.count && !importer_failed(importer); i++) {
		struct profile_operation *work = &profile->operations.items[i].operation;
		struct call *call = find_call(builder, work->launch, work->start_ns);

		work->start_ns += trace->base_ns;
		work->device = find_device(builder, work->device);
		if (call) {
			join(builder, work, call);
		} else {
			work->launch = 0;
			work->thread = find_thread(builder, pid, 0);
			importer->losses[IMPORT_NO_LAUNCH]++;
		}
	}
}

void kineto_build(struct kineto_trace *trace)
{
	struct importer *importer = trace->importer;
	struct builder builder = { .trace = trace, .importer = importer };

	if (trace->threads.count)
		builder.metric =
			importer_metric(importer, importer_text(importer, slice_of("host")),
					importer_text(importer, slice_of("nanoseconds")));
	for (size_t i = 0; i < trace->threads.count && !importer_failed(importer); i++)
		sweep(&builder, &trace->threads.items[i]);
	if (!importer_failed(importer))
		join_operations(&builder);
	free(builder.open.items);
	free(builder.calls.items);
	hash_map_clear(&builder.devices);
}
