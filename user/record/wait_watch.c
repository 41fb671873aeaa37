#include "record/wait_watch.h"

#include "base/clock.h"
#include "record/tracker.h"
#include "record/wait_parts.h"

/* A stack comes microseconds after its wait. By this time it has been lost. */
#define OVERDUE_NS (100 * NS_PER_MS)

/* Python forgets its daemon threads before it exits, so sleepers' stacks are copied early. */
#define FIRST_CUT_NS (250 * NS_PER_MS)
#define COPIED_AFTER_NS (100 * NS_PER_MS)

/* Each cut adds a row for each sleeping thread, so the more they are, the rarer it is. */
#define CUT_FOR_A_THREAD_NS (50 * NS_PER_MS)
#define CUT_LEAST_NS (5 * NS_PER_SECOND)
#define CUT_MOST_NS (30 * NS_PER_SECOND)

enum {
	/* The budget of short waits is so many times the rate, for each so many CPUs. */
	BUDGET_RATES = 4,
	BUDGET_CPUS = 16,
};

/* A wait that a cut has met. */
struct open_wait {
	uint64_t start_ns, stored_ns;
	uint64_t cut; /* the last that listed it */
	bool is_due;  /* at that cut, a piece was to be stored */
	struct kept_stack *kept;
	const struct wire_wait *copying; /* during a cut, until its stack has come */
};

struct wait_watch {
	struct tracker *tracker;
	struct capture *capture;
	struct wait_hooks *hooks;
	struct outbox *outbox;
	uint32_t budget;
	uint64_t from_ns, to_ns; /* what counts */

	/* By the threads' keys. */
	struct hash_map held; /* struct wire_wait, until its stack comes */
	struct hash_map open;

	uint64_t cuts, cut_ns, period_ns, due_ns;
	bool is_cutting, misses_stacks, told_failure;
	uint64_t collected[WIRE_WAIT_COUNTERS];
};

struct wait_watch *wait_watch_new(struct tracker *tracker, struct capture *capture,
				  struct outbox *outbox, uint32_t rate_hz)
{
	struct wait_watch *watch = malloc(sizeof(*watch));

	if (watch)
		*watch = (struct wait_watch){
			.tracker = tracker,
			.capture = capture,
			.hooks = capture_wait_hooks(capture),
			.outbox = outbox,
			.budget = BUDGET_RATES * MAX(rate_hz, 1) *
				  howmany(capture_cpu_count(capture), BUDGET_CPUS),
			.from_ns = UINT64_MAX,
			.to_ns = UINT64_MAX,
			.period_ns = CUT_LEAST_NS,
			.due_ns = UINT64_MAX,
		};
	return watch;
}

static void free_kept(void *pointer)
{
	struct kept_stack *kept = pointer;

	free(kept->frames);
	free(kept->pieces.items);
	free(kept);
}

static void release_stack(struct wait_watch *watch, struct open_wait *open)
{
	struct free_message *message =
		open->kept ? outbox_add(watch->outbox, MESSAGE_FREE, NULL, sizeof(*message)) : NULL;

	if (message) {
		message->release = free_kept;
		message->pointer = open->kept;
	}
	open->kept = NULL;
}

static void close_wait(struct wait_watch *watch, uint32_t key)
{
	struct open_wait *open = hash_map_get_pointer(&watch->open, key);

	if (!open)
		return;
	release_stack(watch, open);
	hash_map_remove(&watch->open, key);
	free(open);
}

/* NULL unless a cut has met this very wait. */
static struct open_wait *find_open(const struct wait_watch *watch, const struct wire_wait *wait)
{
	struct open_wait *open = hash_map_get_pointer(&watch->open, wait->thread_key);

	return open && open->start_ns == wait->start_ns ? open : NULL;
}

static uint32_t find_parts(const struct wait_watch *watch, const struct wire_wait *wait,
			   uint64_t to_ns, struct profile_wait parts[WAIT_PARTS])
{
	const struct open_wait *open = find_open(watch, wait);

	return wait_parts(wait, MAX(watch->from_ns, open ? open->stored_ns : 0), to_ns, parts);
}

/* Sends what is left of the wait up to `to_ns`. `process` is NULL unless its stack went before. */
static void send(struct wait_watch *watch, const struct wire_wait *wait, uint64_t to_ns,
		 struct process *process, const struct wire_task *task)
{
	struct open_wait *open = find_open(watch, wait);
	struct process *waker =
		wait->waker.pid ? process_table_find(tracker_table(watch->tracker), &wait->waker)
				: NULL;
	struct subject *waker_subject = waker ? outbox_subject(waker) : NULL;
	bool follows_stack = process;
	struct wait_message *message = NULL;

	if (process || (process = tracker_find_watched(watch->tracker, task)))
		message = outbox_add_about(watch->outbox, MESSAGE_WAIT, process, task,
					   sizeof(*message));
	if (message) {
		if (open && follows_stack && !open->kept)
			open->kept = calloc(1, sizeof(*open->kept));
		message->follows_stack = follows_stack;
		message->kept = open ? open->kept : NULL;
		message->waker = wait->waker;
		message->waker.name[WIRE_NAME_SIZE - 1] = '\0';
		message->waker.process_name[WIRE_NAME_SIZE - 1] = '\0';
		message->waker_subject = waker_subject;
		message->part_count = find_parts(watch, wait, to_ns, message->parts);
	}
	if (open)
		open->stored_ns = to_ns;
}

static void send_ended(struct wait_watch *watch, const struct wire_wait *wait,
		       struct process *process, const struct wire_task *task)
{
	send(watch, wait, watch->to_ns, process, task);
	close_wait(watch, wait->thread_key);
}

/* `task` is NULL to take the wait's own. */
static void send_held(struct wait_watch *watch, uint32_t key, struct process *process,
		      const struct wire_task *task)
{
	AUTO_FREE struct wire_wait *wait = hash_map_get_pointer(&watch->held, key);

	if (!wait)
		return;
	hash_map_remove(&watch->held, key);
	send_ended(watch, wait, process, task ?: &wait->header.task);
}

static bool hold(struct wait_watch *watch, const struct wire_wait *wait)
{
	struct wire_wait *copy = malloc(sizeof(*copy));

	if (!copy || !hash_map_put_pointer(&watch->held, wait->thread_key, copy)) {
		free(copy);
		return false;
	}
	*copy = *wait;
	return true;
}

/* A stack from outside lacks the scheduler's helpers, such as mutex_lock, so the hook's is better.
 */
static bool prefers_hook(const struct open_wait *open, const struct wire_wait *wait)
{
	return open->stored_ns == open->start_ns && (wait->flags & WIRE_STACK_FOLLOWS) &&
	       !(wait->flags & WIRE_PROCESS_ENDS);
}

void wait_watch_add(struct wait_watch *watch, const struct wire_wait *wait)
{
	struct profile_wait parts[WAIT_PARTS];
	struct open_wait *open;

	if (!watch)
		return;
	send_held(watch, wait->thread_key, NULL, NULL);
	open = find_open(watch, wait);
	if (open && prefers_hook(open, wait))
		release_stack(watch, open);
	if (!find_parts(watch, wait, watch->to_ns, parts))
		close_wait(watch, wait->thread_key);
	else if ((open && open->kept) || !(wait->flags & WIRE_STACK_FOLLOWS) || !hold(watch, wait))
		send_ended(watch, wait, NULL, &wait->header.task);
}

bool wait_watch_wants(const struct wait_watch *watch, const struct wire_snapshot *snapshot)
{
	return watch && (watch->is_cutting || hash_map_get(&watch->held, snapshot->thread_key));
}

void wait_watch_see_stack(struct wait_watch *watch, struct process *process,
			  const struct wire_task *task, uint32_t thread_key)
{
	struct open_wait *open;

	if (!watch)
		return;
	if (!watch->is_cutting) {
		send_held(watch, thread_key, process, task);
		return;
	}
	open = hash_map_get_pointer(&watch->open, thread_key);
	send(watch, open->copying, open->is_due ? watch->cut_ns : open->stored_ns, process, task);
	open->copying = NULL;
}

static void send_overdue(struct wait_watch *watch, uint64_t before_ns)
{
	ARRAY(uint32_t) keys = { 0 };

	hash_map_for_each(&watch->held, slot)
		if (((const struct wire_wait *)slot->pointer)->end_ns < before_ns &&
		    !array_push(&keys, slot->key))
			break;
	for (size_t i = 0; i < keys.count; i++)
		send_held(watch, keys.items[i], NULL, NULL);
	free(keys.items);
}

static struct open_wait *open_wait(struct wait_watch *watch, const struct wire_wait *wait)
{
	struct open_wait *open;

	send_held(watch, wait->thread_key, NULL, NULL);
	if ((open = find_open(watch, wait)))
		return open;
	close_wait(watch, wait->thread_key);
	open = calloc(1, sizeof(*open));
	if (!open || !hash_map_put_pointer(&watch->open, wait->thread_key, open)) {
		free(open);
		outbox_lose(watch->outbox, LOSS_NO_MEMORY, 1);
		return NULL;
	}
	open->start_ns = open->stored_ns = wait->start_ns;
	return open;
}

/* One that has just ended may have its record still in a ring, but only until the next cut. */
static void close_unlisted(struct wait_watch *watch)
{
	ARRAY(uint32_t) keys = { 0 };

	hash_map_for_each(&watch->open, slot)
		if (((const struct open_wait *)slot->pointer)->cut + 1 < watch->cuts &&
		    !hash_map_get(&watch->held, slot->key) && !array_push(&keys, slot->key))
			break;
	for (size_t i = 0; i < keys.count; i++)
		close_wait(watch, keys.items[i]);
	free(keys.items);
}

/* A thread that has run since it was listed is left to its own record. */
static bool is_copied(void *context, const struct wire_census *thread)
{
	const struct wait_watch *watch = context;
	const struct open_wait *open = hash_map_get_pointer(&watch->open, thread->thread_key);

	return open && open->copying && open->copying->switches == thread->switches;
}

/* True if the wait's stack must be copied. */
static bool cut_one(struct wait_watch *watch, const struct wire_wait *wait, uint64_t least_ns)
{
	struct open_wait *open = find_open(watch, wait);
	bool is_missed = wait->flags & WIRE_STACK_MISSED;
	bool is_old = is_missed || wait->start_ns + COPIED_AFTER_NS < watch->cut_ns;
	bool is_due = MAX(watch->from_ns, open ? open->stored_ns : wait->start_ns) + least_ns <
		      watch->cut_ns;

	watch->misses_stacks |= is_missed;
	/* The events that came before a later start have yet to be handled. */
	if (wait->start_ns >= watch->cut_ns || !(open || is_due || is_old) ||
	    !(open = open_wait(watch, wait)))
		return false;
	open->cut = watch->cuts;
	open->is_due = is_due;
	if (!open->kept)
		open->copying = is_due || is_old ? wait : NULL;
	else if (is_due)
		send(watch, wait, watch->cut_ns, NULL, &wait->header.task);
	return open->copying;
}

static void tell_failure(struct wait_watch *watch, int failure)
{
	outbox_lose(watch->outbox, LOSS_WAIT_UNLISTED, 1);
	if (!watch->told_failure)
		outbox_warn(watch->outbox, "The threads that are blocked could not be listed: %s.",
			    strerror(-failure));
	watch->told_failure = true;
}

/* Stores the waits of which more than `least_ns` is not stored. The rings are drained so far. */
static void cut(struct wait_watch *watch, uint64_t time_ns, uint64_t least_ns)
{
	const struct census_request request = { .kind = WIRE_WAIT_STACK,
						.wants = is_copied,
						.context = watch };
	uint64_t event_ns = watch->outbox->time_ns;
	struct wait_list list = { 0 };
	int failure = wait_hooks_list(watch->hooks, &list);
	bool copies = false;

	watch->cuts += !failure;
	watch->cut_ns = time_ns;
	for (size_t i = 0; !failure && i < list.waits.count; i++)
		copies |= cut_one(watch, &list.waits.items[i], least_ns);
	watch->is_cutting = true;
	if (copies)
		failure = tracker_take_census(watch->tracker, &request);
	watch->is_cutting = false;
	watch->outbox->time_ns = event_ns;
	hash_map_for_each(&watch->open, slot) {
		struct open_wait *open = slot->pointer;

		if (open->copying && open->is_due && failure)
			send(watch, open->copying, time_ns, NULL, &open->copying->header.task);
		open->copying = NULL;
	}
	if (failure)
		tell_failure(watch, failure);
	close_unlisted(watch);
	watch->period_ns =
		MIN(MAX(list.waits.count * CUT_FOR_A_THREAD_NS, CUT_LEAST_NS), CUT_MOST_NS);
	watch->due_ns =
		time_ns + MIN(MAX(time_ns - watch->from_ns, FIRST_CUT_NS), watch->period_ns);
	free(list.waits.items);
}

uint64_t wait_watch_start(struct wait_watch *watch)
{
	struct wait_list list = { 0 };
	int failure;

	if (!watch)
		return 0;
	wait_hooks_start(watch->hooks, watch->budget);
	failure = wait_hooks_list(watch->hooks, &list);
	if (failure)
		tell_failure(watch, failure);
	for (size_t i = 0; i < list.waits.count; i++)
		watch->misses_stacks |= list.waits.items[i].flags & WIRE_STACK_MISSED;
	free(list.waits.items);
	watch->from_ns = capture_now_ns(watch->capture);
	watch->due_ns = watch->from_ns + (watch->misses_stacks ? 0 : FIRST_CUT_NS);
	return watch->from_ns;
}

void wait_watch_settle(struct wait_watch *watch)
{
	uint64_t time_ns = watch ? watch->outbox->time_ns : 0;

	if (!watch)
		return;
	send_overdue(watch, time_ns - MIN(time_ns, OVERDUE_NS));
	if (time_ns >= watch->due_ns && watch->to_ns == UINT64_MAX)
		cut(watch, time_ns, watch->period_ns / 2);
}

static void catch_up(struct wait_watch *watch)
{
	while (!tracker_drain(watch->tracker, capture_now_ns(watch->capture)))
		usleep(100);
}

void wait_watch_cut(struct wait_watch *watch, uint64_t time_ns, bool last)
{
	if (!watch || watch->from_ns == UINT64_MAX)
		return;
	if (last)
		watch->to_ns = time_ns;
	watch->due_ns = UINT64_MAX;
	catch_up(watch);
	cut(watch, time_ns, 0);
	/* For the threads that woke while they were being listed. */
	catch_up(watch);
	for (int tries = 0; last && watch->held.count && tries < 100; tries++) {
		usleep(1000);
		catch_up(watch);
	}
	if (last)
		send_overdue(watch, UINT64_MAX);
}

void wait_watch_forget_stacks(struct wait_watch *watch)
{
	if (!watch)
		return;
	hash_map_for_each(&watch->open, slot)
		release_stack(watch, slot->pointer);
	if (watch->misses_stacks)
		watch->due_ns = 0;
}

void wait_watch_collect_losses(struct wait_watch *watch)
{
	static const enum loss_cause causes[WIRE_WAIT_COUNTERS] = {
		[WIRE_WAITS_NO_ROOM] = LOSS_WAIT_RING_FULL,
		[WIRE_WAITS_UNMARKED] = LOSS_WAIT_MAP_FULL,
	};

	for (enum wire_wait_counter i = 0; watch && i < WIRE_WAIT_COUNTERS; i++) {
		uint64_t count = wait_hooks_counter(watch->hooks, i);

		outbox_lose(watch->outbox, causes[i], count - watch->collected[i]);
		watch->collected[i] = count;
	}
}

void wait_watch_free(struct wait_watch *watch)
{
	if (!watch)
		return;
	wait_watch_forget_stacks(watch);
	hash_map_for_each(&watch->open, slot)
		free(slot->pointer);
	hash_map_for_each(&watch->held, slot)
		free(slot->pointer);
	hash_map_clear(&watch->open);
	hash_map_clear(&watch->held);
	free(watch);
}
