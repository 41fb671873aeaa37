#include "agent/pusher.h"

#include "agent/push_batch.h"
#include "agent/push_cursor.h"
#include "agent/push_link.h"
#include "formats/words.h"

#include <malloc.h>
#include <poll.h>
#include <stdarg.h>

#define LONGEST_PAUSE_NS (60 * NS_PER_SECOND)
#define LAST_PUSH_NS NS_PER_SECOND /* for which new requests start, once told to stop */
#define QUIET_NS (60 * NS_PER_SECOND)
#define WIDEST_SLICE_NS (300 * NS_PER_SECOND)
#define SIZE_MEMORY_NS (3600 * NS_PER_SECOND)

enum {
	/* Pyroscope's defaults allow 16,000 samples, a burst of 2 MB, and 4 MB a second. */
	MOST_STACKS = 16000,
	MOST_BYTES = 1 << 20,
	BYTES_PER_SECOND = 2 << 20,
	FAULT_TRIES = 6,
	MOST_CAUSES = 5,    /* that are logged in one outage */
	CATCH_UP_SPEED = 4, /* seconds of history for each that is spent waiting for the server */
};

struct pusher {
	struct pusher_job job;
	struct push_link *link;
	int cursor_fd;
	struct push_cursor cursor;
	struct series_table series;
	struct push_status status;

	size_t most_stacks; /* in a request: lower after one was too large */
	uint64_t lowered_ns;
	unsigned failures, faults;	/* in a row */
	unsigned causes;		/* logged in this outage */
	char cause[sizeof("HTTP 503")]; /* how the last of those began */
	uint64_t span_ns;		/* of the next slice */
	uint64_t waited_ns;		/* for the parts of this slice that were taken */
	bool doubtful;			/* the last request had no answer */
	bool unsaved;
	uint64_t deadline_ns; /* 0 until told to stop */
	uint64_t quiet_until_ns[PUSH_DROPS];

	/* The request in hand. */
	struct push_part part;
	struct push_label_texts label_texts;
	uint64_t events;
};

const char *push_drop_name(enum push_drop drop)
{
	static const char *const names[PUSH_DROPS] = { "too_old", "too_large", "rejected",
						       "unconfirmed" };

	return names[drop];
}

const struct push_status *pusher_status(const struct pusher *pusher)
{
	return &pusher->status;
}

PRINTF_LIKE(2, 3) static void say(const struct pusher *pusher, const char *format, ...)
{
	char message[1400];
	int start = sprintf(message, "%s: ", push_protocol_name(pusher->job.protocol));
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message + start, sizeof(message) - start, format, arguments);
	va_end(arguments);
	pusher->job.voice.say(pusher->job.voice.context, message);
}

static void drop(struct pusher *pusher, enum push_drop cause, uint64_t events, const char *reason)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);

	pusher->status.dropped[cause] += events;
	if (!events || now_ns < pusher->quiet_until_ns[cause])
		return;
	pusher->quiet_until_ns[cause] = now_ns + QUIET_NS;
	say(pusher, "gave up %s so far as %s: %s.",
	    words_counted(pusher->status.dropped[cause], "event").text, push_drop_name(cause),
	    reason);
}

static void save(struct pusher *pusher, const struct push_cursor *cursor)
{
	int result = push_cursor_save(pusher->cursor_fd, cursor);

	if (result && !pusher->unsaved)
		say(pusher, "cannot save the cursor (%s): a restart may send profiles twice.",
		    strerror(-result));
	pusher->unsaved = result;
}

/* Returns false, at once, when told to stop. */
static bool pause_for(struct pusher *pusher, uint64_t time_ns)
{
	struct pollfd stop = { .fd = pusher->job.stop_fd, .events = POLLIN };
	const struct timespec time = { time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };

	if (!pusher->deadline_ns && ppoll(&stop, 1, &time, NULL) > 0)
		pusher->deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + LAST_PUSH_NS;
	return !pusher->deadline_ns;
}

static bool is_out_of_time(struct pusher *pusher)
{
	return !pause_for(pusher, 0) && clock_read_ns(CLOCK_MONOTONIC) >= pusher->deadline_ns;
}

/* A server that is back, and now refuses the token, needs another cure than one that was down. */
static void tell_of_failure(struct pusher *pusher, const char *reason)
{
	size_t size = sizeof(pusher->cause) - 1;

	if (!pusher->failures)
		pusher->causes = 0;
	else if (pusher->causes == MOST_CAUSES || strncmp(pusher->cause, reason, size) == 0)
		return;
	pusher->causes++;
	snprintf(pusher->cause, sizeof(pusher->cause), "%.*s", (int)size, reason);
	say(pusher, "cannot push: %.*s.\nIt will be tried again, and catch up from the history.",
	    (int)strlen(reason) - ends_with(reason, "."), reason);
}

/* A random part keeps a fleet from returning to a server all at once. */
static void back_off(struct pusher *pusher, const struct push_outcome *outcome)
{
	uint64_t first_ns = MIN(pusher->job.options->interval_ns, NS_PER_SECOND);
	uint64_t half_ns = MIN(first_ns << MIN(pusher->failures, 16), LONGEST_PAUSE_NS) / 2;
	uint64_t chance = hash_mix(clock_read_ns(CLOCK_MONOTONIC), getpid());

	tell_of_failure(pusher, outcome->reason);
	pusher->failures++;
	pusher->status.failing = true;
	if (!pause_for(pusher, MAX(half_ns, outcome->retry_after_ns) + chance % (half_ns ?: 1)))
		pusher->deadline_ns = 1;
}

static struct push_cursor cursor_after_part(const struct pusher *pusher)
{
	struct push_cursor cursor = pusher->cursor;

	cursor.done += pusher->part.stack_count;
	cursor.stamp_ns = pusher->part.start_ns;
	return cursor;
}

/* From here on, an agent that is killed cannot know whether the server has the part. */
static void on_sending(void *context)
{
	struct pusher *pusher = context;
	struct push_cursor cursor = cursor_after_part(pusher);

	cursor.unanswered = pusher->events;
	save(pusher, &cursor);
}

/*
 * Pyroscope takes two profiles of a series in the same millisecond for copies of one. A part that
 * is sent again keeps its time and its ID, so a server can tell that it is a copy.
 */
static void stamp_part(struct pusher *pusher, const struct slice *slice)
{
	struct push_part *part = &pusher->part;
	uint64_t last_ns = pusher->cursor.stamp_ns, id[2];
	bool clock_set_back = last_ns > slice->end_ns + LONGEST_PAUSE_NS;

	part->start_ns =
		clock_set_back ? slice->start_ns : MAX(slice->start_ns, last_ns + NS_PER_MS);
	part->duration_ns = MAX(slice->end_ns - slice->start_ns, NS_PER_MS);
	id[0] = hash_mix(part->start_ns, part->metric);
	id[1] = hash_mix(slice->start_ns, part->stack_count);
	for (size_t i = 0; i < part->label_count; i++)
		id[1] = hash_bytes(part->labels[i].value, strlen(part->labels[i].value), id[1]);
	memcpy(part->id, id, sizeof(part->id));
}

/* Encodes as much of the group as fits. False if memory runs out. */
static bool encode_part(struct pusher *pusher, const struct slice *slice, size_t left,
			struct push_body *body)
{
	push_encoder *encode =
		pusher->job.protocol == PUSH_OTLP ? push_encode_otlp : push_encode_pyroscope;
	struct push_part *part = &pusher->part;

	for (part->stack_count = MIN(left, pusher->most_stacks);;) {
		stamp_part(pusher, slice);
		if (!encode(part, body))
			return false;
		if (body->plain_size <= MOST_BYTES || part->stack_count == 1)
			break;
		part->stack_count =
			MAX(part->stack_count * MOST_BYTES / body->plain_size * 3 / 4, 1);
		free(body->bytes);
		*body = (struct push_body){ 0 };
	}
	pusher->events = 0;
	for (size_t i = 0; i < part->stack_count; i++)
		pusher->events += part->stacks[i].count;
	return true;
}

/* Returns whether the part is done with, for better or worse. */
static bool settle(struct pusher *pusher, const struct push_body *body,
		   const struct push_outcome *outcome)
{
	switch (outcome->verdict) {
	case VERDICT_TAKEN:
		pusher->status.sent += pusher->events;
		pusher->status.bytes += body->size;
		pusher->status.success_ns = clock_read_ns(CLOCK_REALTIME);
		if (pusher->failures)
			say(pusher, "pushing again.");
		pusher->failures = 0;
		pusher->status.failing = false;
		return true;
	case VERDICT_TOO_LARGE:
		if (pusher->part.stack_count == 1) {
			drop(pusher, DROP_TOO_LARGE, pusher->events, outcome->reason);
			return true;
		}
		pusher->most_stacks = pusher->part.stack_count / 2;
		pusher->lowered_ns = clock_read_ns(CLOCK_MONOTONIC);
		return false;
	case VERDICT_FAULT:
		if (++pusher->faults < FAULT_TRIES)
			return false;
		/* fall through */
	case VERDICT_REJECTED:
		pusher->status.failing = true;
		drop(pusher, DROP_REJECTED, pusher->events, outcome->reason);
		return true;
	case VERDICT_UNKNOWN:
		pusher->doubtful = true;
		drop(pusher, DROP_UNCONFIRMED, pusher->events, outcome->reason);
		return true;
	default:
		return false;
	}
}

static void send_body(struct pusher *pusher, const struct push_body *body,
		      struct push_outcome *outcome)
{
	uint64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);

	push_link_send(pusher->link, body, on_sending, pusher, outcome);
	if (outcome->verdict == VERDICT_TAKEN)
		pusher->waited_ns += clock_read_ns(CLOCK_MONOTONIC) - start_ns;
	pusher->status.requests++;
	pusher->status.failures += outcome->verdict != VERDICT_TAKEN;
}

/* Returns false after a pause for a failure: the slice may have grown too old meanwhile. */
static bool send_part(struct pusher *pusher, const struct slice *slice, size_t left)
{
	struct push_outcome outcome = { .verdict = VERDICT_RETRY, .reason = "out of memory" };
	struct push_body body = { 0 };

	if (encode_part(pusher, slice, left, &body))
		send_body(pusher, &body, &outcome);
	if (settle(pusher, &body, &outcome)) {
		pusher->cursor = cursor_after_part(pusher);
		pusher->faults = 0;
	}
	free(body.bytes);
	save(pusher, &pusher->cursor);
	if (outcome.verdict == VERDICT_RETRY || outcome.verdict == VERDICT_FAULT ||
	    outcome.verdict == VERDICT_UNKNOWN) {
		back_off(pusher, &outcome);
		return false;
	}
	pause_for(pusher, body.plain_size * NS_PER_SECOND / BYTES_PER_SECOND);
	return true;
}

/* A request holds one series: a server may store part of one with several and still fail it. */
static bool send_batch(struct pusher *pusher, const struct slice *slice,
		       const struct push_batch *batch)
{
	const struct profile *profile = batch->profile;
	struct push_part *part = &pusher->part;

	series_expire(&pusher->series, slice->end_ns);
	for (size_t i = 0; i < batch->groups.count; i++) {
		const struct push_group *group = &batch->groups.items[i];
		size_t end = group->first + group->count;

		*part = (struct push_part){ .profile = profile, .metric = group->metric };
		push_batch_label(
			part,
			series_find(&pusher->series, profile_container_of(profile, group->thread),
				    profile_process_of(profile, group->thread)->process.rank,
				    slice->end_ns),
			&pusher->label_texts);
		while (pusher->cursor.done < end) {
			part->stacks = batch->stacks + pusher->cursor.done;
			if (is_out_of_time(pusher) ||
			    !send_part(pusher, slice, end - pusher->cursor.done))
				return false;
		}
	}
	return true;
}

/* Returns whether the slice is done with. */
static bool send_slice(struct pusher *pusher, const struct slice *slice, bool too_old)
{
	static const char old[] = "they are older than --catch-up";
	struct push_batch batch;
	bool done;

	if (!slice->profile) {
		drop(pusher, DROP_TOO_OLD, slice_count_events(slice), old);
		return true;
	}
	pusher->cursor.to = slice->to;
	done = push_batch_build(slice->profile, &batch);
	if (!done) {
		back_off(pusher, &(struct push_outcome){ .reason = "out of memory" });
	} else if (too_old) {
		for (size_t i = pusher->cursor.done; i < batch.stack_count; i++)
			drop(pusher, DROP_TOO_OLD, batch.stacks[i].count, old);
	} else {
		done = send_batch(pusher, slice, &batch);
	}
	push_batch_clear(&batch);
	return done;
}

/* Each series takes a request whatever the span, so wider slices keep up with a slow server. */
static void fit_span(struct pusher *pusher)
{
	if (pusher->waited_ns)
		pusher->span_ns = MAX(MIN(CATCH_UP_SPEED * pusher->waited_ns, WIDEST_SLICE_NS),
				      pusher->job.options->interval_ns);
	pusher->waited_ns = 0;
}

static void pass_slice(struct pusher *pusher, const struct slice *slice)
{
	fit_span(pusher);
	for (int miss = 0; miss < SLICE_MISSES; miss++) {
		pusher->status.missed_ns[miss] += slice->missed_ns[miss];
		if (slice->missed_ns[miss])
			say(pusher, "up to %s of history was not pushed: it is %s.",
			    words_duration(slice->missed_ns[miss]).text, slice_miss_name(miss));
	}
	pusher->cursor =
		(struct push_cursor){ .from = slice->next, .stamp_ns = pusher->cursor.stamp_ns };
	pusher->status.reached_ns = slice->next.wall_ns;
	save(pusher, &pusher->cursor);
	if (slice->profile)
		fdatasync(pusher->cursor_fd);
}

/* Each request that a hung server swallows is lost, so it gets empty ones until it answers. */
static void probe(struct pusher *pusher)
{
	struct push_outcome outcome;

	send_body(pusher, &(struct push_body){ .bytes = "" }, &outcome);
	pusher->doubtful = outcome.verdict == VERDICT_RETRY;
	if (pusher->doubtful)
		back_off(pusher, &outcome);
}

/* Returns whether there is more to do at once. */
static bool advance(struct pusher *pusher)
{
	const struct fleet_options *options = pusher->job.options;
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
	uint64_t oldest_ns = now_ns - MIN(options->catch_up_ns, now_ns);
	/* What is left of a slice that was begun can be counted only by reading it. */
	const struct slice_request request = { pusher->job.folder, pusher->span_ns,
					       pusher->cursor.done ? 0 : oldest_ns, true };
	struct slice slice = { .from = pusher->cursor.from, .to = pusher->cursor.to };
	bool done;

	if (pusher->doubtful) {
		probe(pusher);
		return true;
	}
	if (slice_read(&request, &slice) < 0)
		return false;
	done = send_slice(pusher, &slice, slice.end_ns < oldest_ns);
	if (done)
		pass_slice(pusher, &slice);
	profile_free(slice.profile);
	return !done || slice.more;
}

void pusher_run(struct pusher *pusher)
{
	uint64_t interval_ns = pusher->job.options->interval_ns;

	for (bool last = false;;) {
		uint64_t start_ns = clock_read_ns(CLOCK_MONOTONIC), spent_ns;

		if (start_ns - pusher->lowered_ns > SIZE_MEMORY_NS)
			pusher->most_stacks = MOST_STACKS;
		while (!is_out_of_time(pusher) && advance(pusher))
			;
		if (last)
			return;
		malloc_trim(0);
		spent_ns = clock_read_ns(CLOCK_MONOTONIC) - start_ns;
		last = !pause_for(pusher, interval_ns - spent_ns % interval_ns);
	}
}

/* Whether the mark is of files that are gone. `end` has no time where its file is yet to come. */
static bool is_past(const struct slice_mark *mark, const struct slice_mark *end)
{
	bool begun = slice_mark_has_rows(mark);

	return mark->sequence > end->sequence + (end->wall_ns && !begun) ||
	       (mark->sequence == end->sequence && begun && !end->wall_ns);
}

static int resume(struct pusher *pusher, struct error *error)
{
	struct push_cursor *cursor = &pusher->cursor;
	struct slice_mark end;
	int result = slice_find_end(pusher->job.folder, &end);

	if (result)
		return error_system(error, result, "cannot list the history");
	result = push_cursor_load(pusher->cursor_fd, cursor);
	if (result == -EIO)
		say(pusher, "the cursor is damaged, so earlier history will not be pushed.");
	else if (!result && is_past(&cursor->from, &end))
		say(pusher,
		    "the history has been deleted, and with it whatever was not yet pushed.");
	if (result || is_past(&cursor->from, &end))
		*cursor = (struct push_cursor){ .from = end };
	drop(pusher, DROP_UNCONFIRMED, cursor->unanswered,
	     "the agent ended before the server answered");
	cursor->unanswered = 0;
	pusher->status.reached_ns = cursor->from.wall_ns;
	save(pusher, cursor);
	return 0;
}

int pusher_new(const struct pusher_job *job, struct pusher **made, struct error *error)
{
	struct pusher *pusher = calloc(1, sizeof(*pusher));
	int result;

	if (!pusher)
		return error_no_memory(error);
	pusher->job = *job;
	pusher->series.limit = job->options->most_series;
	pusher->span_ns = job->options->interval_ns;
	pusher->most_stacks = MOST_STACKS;
	pusher->cursor_fd = -1;
	result = push_link_new(job->options, job->protocol, &pusher->link, error);
	if (!result) {
		pusher->cursor_fd =
			push_cursor_open(job->folder, push_protocol_name(job->protocol), error);
		result = pusher->cursor_fd < 0 ? pusher->cursor_fd : resume(pusher, error);
	}
	if (result)
		pusher_free(pusher);
	else
		*made = pusher;
	return result;
}

void pusher_free(struct pusher *pusher)
{
	if (!pusher)
		return;
	push_link_free(pusher->link);
	cleanup_close(&pusher->cursor_fd);
	series_table_clear(&pusher->series);
	free(pusher);
}
