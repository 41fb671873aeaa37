#include "gpu/backward.h"

#include "profile/metric.h"

/* What is known of a stack. A member that names a stack names a part of this one, or is 0. */
struct traits {
	uint32_t call;	 /* up to the frame that asks for a backward pass */
	uint32_t python; /* up to the innermost Python frame */
	bool autograd;	 /* it can only be an autograd thread's */
};

struct process_facts {
	bool has_autograd, has_call;
	uint32_t main_thread; /* the other thread that launched the most */
};

struct search {
	struct backward *backward;
	const struct profile *profile;
	struct traits *traits;
	struct process_facts *processes;
	ARRAY(struct backward_caller) sightings; /* of main threads, where no call is seen */
	bool out_of_memory;
};

/* The first is in recordings. The second is in traces, where it is such a thread's root. */
static bool runs_autograd(const struct profile_frame *frame, bool is_root)
{
	return frame->kind == FRAME_NATIVE &&
	       (starts_with(frame->name, "torch::autograd::Engine::thread_init") ||
		(is_root && starts_with(frame->name, "autograd::engine::evaluate_function")));
}

static bool asks_for_backward(const struct profile_frame *frame)
{
	if (frame->kind == FRAME_NATIVE)
		return strcmp(frame->name, "torch::autograd::Engine::execute") == 0;
	/* --redact leaves only the file's name. */
	return frame->kind == FRAME_PYTHON && frame->file &&
	       (strcmp(frame->name, "backward") == 0 || strcmp(frame->name, "grad") == 0) &&
	       (ends_with(frame->file, "autograd/__init__.py") ||
		strcmp(frame->file, "__init__.py") == 0);
}

static bool is_named_autograd(const struct profile_thread *thread)
{
	return starts_with(thread->name, "pt_autograd_");
}

static bool may_have_autograd(const struct profile *profile)
{
	for (size_t id = 1; id < profile->threads.count; id++)
		if (is_named_autograd(&profile->threads.items[id]))
			return true;
	for (size_t id = 1; id < profile->frames.count; id++)
		if (runs_autograd(&profile->frames.items[id], true))
			return true;
	return false;
}

static void find_traits(const struct profile *profile, struct traits *traits)
{
	for (size_t id = 1; id < profile->stacks.count; id++) {
		struct stack_node node = profile->stacks.items[id];
		const struct profile_frame *frame = &profile->frames.items[node.frame];

		traits[id] = traits[node.parent];
		traits[id].autograd |= runs_autograd(frame, !node.parent);
		if (!traits[id].call && asks_for_backward(frame))
			traits[id].call = id;
		if (frame->kind == FRAME_PYTHON)
			traits[id].python = id;
	}
}

static bool find_threads(struct search *search)
{
	const struct profile *profile = search->profile;
	AUTO_FREE uint64_t *launches = calloc(profile->threads.count, sizeof(*launches));
	bool *is_autograd = search->backward->is_autograd;

	if (!launches)
		return false;
	for (size_t id = 1; id < profile->launches.count; id++) {
		const struct profile_launch *launch = &profile->launches.items[id];

		launches[launch->thread]++;
		is_autograd[launch->thread] |= search->traits[launch->stack].autograd;
	}
	launches[0] = 0;
	is_autograd[0] = false;
	for (size_t id = 1; id < profile->threads.count; id++) {
		const struct profile_thread *thread = &profile->threads.items[id];
		struct process_facts *process = &search->processes[thread->process];

		is_autograd[id] = (is_autograd[id] || is_named_autograd(thread)) &&
				  thread->tid != profile_process_of(profile, id)->process.pid;
		process->has_autograd |= is_autograd[id];
		if (!is_autograd[id] && launches[id] > launches[process->main_thread])
			process->main_thread = id;
	}
	return true;
}

/* `end_ns` is 0 unless the stack is a trace's, which is known to last until then. */
typedef void visitor(struct search *search, uint32_t thread, struct backward_caller seen,
		     uint64_t end_ns);

static void visit_one(struct search *search, visitor *visit, uint32_t thread, uint64_t time_ns,
		      uint64_t end_ns, uint32_t stack)
{
	uint32_t process = search->profile->threads.items[thread].process;

	if (stack && search->processes[process].has_autograd &&
	    !search->backward->is_autograd[thread])
		visit(search, thread, (struct backward_caller){ time_ns, process, stack }, end_ns);
}

/* Visits each stack of the threads that may have called backward(). */
static void visit_all(struct search *search, visitor *visit)
{
	const struct profile *profile = search->profile;

	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];

		visit_one(search, visit, sample->thread, sample->time_ns, 0, sample->stack);
	}
	for (size_t i = 0; i < profile->waits.count; i++) {
		const struct profile_wait *wait = &profile->waits.items[i];

		visit_one(search, visit, wait->thread, wait->start_ns, 0, wait->stack);
	}
	/* backward() itself launches the kernel that fills the first gradient with ones. */
	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct attributed_operation *row = &profile->operations.items[i];

		visit_one(search, visit, row->operation.thread,
			  profile->launches.items[row->operation.launch].start_ns, 0, row->stack);
	}
	for (size_t i = 0; i < profile->weighted.count; i++) {
		const struct weighted_sample *span = &profile->weighted.items[i];

		if (metric_is_host_time(profile, span->metric))
			visit_one(search, visit, span->thread, span->time_ns,
				  span->time_ns + span->weight, span->stack);
	}
}

static void add_caller(struct search *search, struct backward_caller caller)
{
	search->out_of_memory |= !array_push(&search->backward->callers, caller);
}

static void note_call(struct search *search, uint32_t thread, struct backward_caller seen,
		      uint64_t end_ns)
{
	(void)thread;
	(void)end_ns;
	seen.stack = search->traits[seen.stack].call;
	if (!seen.stack)
		return;
	search->processes[seen.process].has_call = true;
	add_caller(search, seen);
}

/* A trace without Python frames, or a recording that never caught the call, has only this. */
static void note_main_thread(struct search *search, uint32_t thread, struct backward_caller seen,
			     uint64_t end_ns)
{
	const struct profile *profile = search->profile;
	const struct process_facts *process = &search->processes[seen.process];

	if (process->has_call || thread != process->main_thread)
		return;
	if (end_ns) {
		add_caller(search, seen);
		add_caller(search, (struct backward_caller){ end_ns, seen.process, 0 });
	} else if (profile->sources.items[profile_process_of(profile, thread)->source].rate_hz) {
		seen.stack = search->traits[seen.stack].python;
		search->out_of_memory |= seen.stack && !array_push(&search->sightings, seen);
	}
}

static int compare_callers(const void *left, const void *right)
{
	const struct backward_caller *a = left, *b = right;

	if (a->process != b->process)
		return a->process < b->process ? -1 : 1;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return (a->stack > b->stack) - (a->stack < b->stack);
}

/* The Python functions that two stacks are both in, if at different lines of the innermost. */
static uint32_t find_shared(const struct search *search, uint32_t first, uint32_t second)
{
	const struct stack_node *nodes = search->profile->stacks.items;
	const struct profile_frame *frames = search->profile->frames.items;
	uint32_t at[] = { first, second }, below[] = { 0, 0 };

	while (at[0] != at[1]) {
		int later = at[1] > at[0];

		below[later] = at[later];
		at[later] = search->traits[nodes[at[later]].parent].python;
	}
	if (below[0] && below[1]) {
		const struct profile_frame *a = &frames[nodes[below[0]].frame];
		const struct profile_frame *b = &frames[nodes[below[1]].frame];

		if (a->name == b->name && a->file == b->file)
			return below[0];
	}
	return at[0];
}

/* Between two sightings, a thread was most likely within what they share. */
static void bridge_sightings(struct search *search)
{
	struct backward_caller *seen = search->sightings.items;
	size_t count = search->sightings.count;

	if (count)
		qsort(seen, count, sizeof(*seen), compare_callers);
	for (size_t i = 0; i + 1 < count; i++) {
		if (seen[i].process != seen[i + 1].process)
			continue;
		seen[i].stack = find_shared(search, seen[i].stack, seen[i + 1].stack);
		add_caller(search, seen[i]);
	}
}

static bool find_callers(struct search *search)
{
	struct backward *backward = search->backward;

	find_traits(search->profile, search->traits);
	if (!find_threads(search))
		return false;
	visit_all(search, note_call);
	visit_all(search, note_main_thread);
	bridge_sightings(search);
	free(search->sightings.items);
	if (backward->callers.count)
		qsort(backward->callers.items, backward->callers.count,
		      sizeof(*backward->callers.items), compare_callers);
	backward->mark = graft_mark(backward->grafter, MARK_HAND_OVER);
	return backward->mark && !search->out_of_memory;
}

bool backward_init(struct backward *backward, struct grafter *grafter)
{
	const struct profile *profile = grafter->profile;
	AUTO_FREE struct traits *traits = NULL;
	AUTO_FREE struct process_facts *processes = NULL;

	*backward = (struct backward){ .grafter = grafter };
	if (!profile->operations.count || !may_have_autograd(profile))
		return true;
	traits = calloc(profile->stacks.count, sizeof(*traits));
	processes = calloc(profile->processes.count, sizeof(*processes));
	backward->is_autograd = calloc(profile->threads.count, sizeof(*backward->is_autograd));
	return traits && processes && backward->is_autograd &&
	       find_callers(&(struct search){ .backward = backward,
					      .profile = profile,
					      .traits = traits,
					      .processes = processes });
}

void backward_clear(struct backward *backward)
{
	free(backward->is_autograd);
	free(backward->callers.items);
}

/* The last before that time. A recording may begin within a pass: then the first serves. */
static uint32_t find_caller(const struct backward *backward, uint32_t process, uint64_t time_ns)
{
	const struct backward_caller wanted = { time_ns, process, UINT32_MAX };
	const struct backward_caller *callers = backward->callers.items;
	size_t low = 0, high = backward->callers.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_callers(&callers[middle], &wanted) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (low && callers[low - 1].process == process)
		return callers[low - 1].stack;
	return low < backward->callers.count && callers[low].process == process ? callers[low].stack
										: 0;
}

uint32_t backward_place(const struct backward *backward, uint32_t thread, uint64_t time_ns,
			uint32_t stack)
{
	struct grafter *grafter = backward->grafter;
	uint32_t caller;

	if (!backward->is_autograd || !backward->is_autograd[thread])
		return stack;
	caller = find_caller(backward, grafter->profile->threads.items[thread].process, time_ns);
	if (!caller)
		return stack;
	return graft_stack(grafter, graft_stack(grafter, caller, backward->mark), stack);
}

int backward_hand_over(struct profile *profile, struct error *error)
{
	struct grafter grafter = { .profile = profile };
	struct backward backward;
	bool done = backward_init(&backward, &grafter);

	for (size_t i = 0; done && backward.callers.count && i < profile->operations.count; i++) {
		struct attributed_operation *row = &profile->operations.items[i];
		uint64_t time_ns = profile->launches.items[row->operation.launch].start_ns;
		uint32_t own = row->stack;

		if (own)
			row->stack = backward_place(&backward, row->operation.thread, time_ns, own);
		if (row->stack != own)
			done = row->stack && hash_map_put(&profile->own_stacks, row->stack, own);
	}
	backward_clear(&backward);
	grafter_clear(&grafter);
	return done ? 0 : error_no_memory(error);
}
