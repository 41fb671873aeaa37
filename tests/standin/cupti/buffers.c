/* Activity buffers from request to completion, and the worker thread that completes them. */
#include "cupti/tracer.h"

#include <pthread.h>
#include <signal.h>

#define JUNK 0x5a5a5a5a5a5a5a5a
#define DECLINING_SAFE_FROM_VERSION 27

static struct buffer *outstanding; /* newest first */
static struct buffer *lanes[64];   /* the buffers being filled; further threads share them */
static bool wants_empty_buffer;

/* In a round the worker completes all that was ready for it when the round began. */
static uint64_t rounds_begun, rounds_ended, rounds_wanted;

static bool is_zeroed(const uint8_t *bytes, size_t size)
{
	return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void check_offer(const struct buffer *offer)
{
	if (offer->bytes == STANDIN_HANDLE(JUNK) || offer->size == JUNK ||
	    offer->records_most == JUNK)
		machine_breach("the request callback left its pointer, size or record limit unset");
	if ((uintptr_t)offer->bytes % ACTIVITY_RECORD_ALIGNMENT)
		machine_breach("a buffer is not aligned to 8 bytes");
	if (!offer->foreign && rival_owns(offer->bytes))
		machine_breach("the client issued a buffer that belongs to another client");
	for (const struct buffer *other = outstanding; other; other = other->next)
		if (offer->bytes < other->bytes + other->size &&
		    other->bytes < offer->bytes + offer->size)
			machine_breach("a buffer was issued while it was still outstanding");
	if (activity.zeroed && !offer->foreign && !is_zeroed(offer->bytes, offer->size))
		machine_breach("a buffer that was promised to be zeroed is not");
}

static struct buffer *request_buffer(void)
{
	struct buffer offer = { .bytes = STANDIN_HANDLE(JUNK), .size = JUNK, .records_most = JUNK };
	const char *outside = machine_thread.inside;

	machine_thread.inside = "a buffer request callback";
	activity.request(&offer.bytes, &offer.size, &offer.records_most);
	machine_thread.inside = outside;
	offer.foreign = activity.request == rival_request;
	if (!offer.bytes) {
		if (!offer.foreign && release->api_version < DECLINING_SAFE_FROM_VERSION)
			machine_breach("declining a buffer can crash CUPTI before CUDA 12.9");
		return NULL;
	}
	check_offer(&offer);
	if (!activity.zeroed || offer.foreign)
		memset(offer.bytes, 0, offer.size);
	if (!offer.foreign)
		machine_count(buffers_requested, 1);

	struct buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		machine_panic("out of memory");
	*buffer = offer;
	buffer->next = outstanding;
	return outstanding = buffer;
}

static void seal(struct buffer *buffer)
{
	if (buffer->lane)
		*buffer->lane = NULL;
	buffer->lane = NULL;
}

static bool has_room(const struct buffer *buffer, size_t size)
{
	return buffer->size - buffer->used >= size &&
	       (!buffer->records_most || buffer->records < buffer->records_most);
}

static struct buffer **own_lane(void)
{
	static size_t threads;
	static __thread size_t number;

	if (!number)
		number = ++threads;
	return &lanes[activity.per_thread ? number % ARRAY_SIZE(lanes) : 0];
}

uint64_t buffers_checksum(const uint8_t *bytes, size_t size)
{
	uint64_t sum = 0, word;

	for (size_t offset = 0; offset < size; offset += sizeof(word)) {
		memcpy(&word, bytes + offset, sizeof(word));
		sum += word;
	}
	return sum;
}

bool buffers_append(const void *record, size_t size, uint64_t end_ns)
{
	struct buffer **lane = own_lane(), *buffer = *lane;

	if (!buffer || !has_room(buffer, size)) {
		if (buffer) {
			seal(buffer);
			library_wake();
		}
		buffer = activity.request ? request_buffer() : NULL;
		if (!buffer)
			return false;
		buffer->lane = lane;
		*lane = buffer;
		if (!has_room(buffer, size))
			return false;
	}
	memcpy(buffer->bytes + buffer->used, record, size);
	buffer->checksum += buffers_checksum(record, size);
	buffer->used += size;
	buffer->records++;
	buffer->finished_ns = MAX(buffer->finished_ns, end_ns);
	return true;
}

void buffers_keep(void)
{
	for (struct buffer *buffer = outstanding; buffer; buffer = buffer->next) {
		seal(buffer);
		buffer->state = BUFFER_KEPT;
	}
}

void buffers_lose(void)
{
	library_lock();
	buffers_keep();
	library_unlock();
}

/* Completes one buffer in this state, with the lock released meanwhile. False if there is none. */
static bool complete_one(unsigned state, struct scratch *scratch)
{
	CUpti_BuffersCallbackCompleteFunc complete = activity.complete;
	struct buffer **link = &outstanding;

	while (*link && (*link)->state != state)
		link = &(*link)->next;
	if (!*link)
		return false;

	AUTO_FREE struct buffer *buffer = *link;

	*link = buffer->next;
	library_unlock();
	delivery_complete(buffer, complete, scratch);
	library_lock();
	return true;
}

static bool is_full(const struct buffer *buffer)
{
	return buffer->state == BUFFER_OUT && !buffer->lane;
}

static bool has_full_buffer(void)
{
	const struct buffer *buffer = outstanding;

	while (buffer && !is_full(buffer))
		buffer = buffer->next;
	return buffer;
}

static void collect_full_buffers(void)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);

	for (struct buffer *buffer = outstanding; buffer; buffer = buffer->next)
		if (is_full(buffer) && buffer->finished_ns <= now_ns)
			buffer->state = BUFFER_FOR_WORKER;
}

static _Noreturn void *work(void *unused)
{
	static struct scratch scratch;

	(void)unused;
	library_lock();
	for (;;) {
		rounds_begun++;
		if (wants_empty_buffer && machine.counts.enabled_kinds)
			request_buffer();
		wants_empty_buffer = false;
		collect_full_buffers();
		while (complete_one(BUFFER_FOR_WORKER, &scratch))
			continue;
		rounds_ended = rounds_begun;
		library_wake();
		if (rounds_wanted <= rounds_ended)
			library_wait(has_full_buffer());
	}
}

void buffers_start(void)
{
	static bool started;
	sigset_t all, before;
	pthread_t worker;

	if (started)
		return;
	started = true;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&worker, NULL, work, NULL))
		machine_panic("cannot start the worker thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(worker, "cupti-worker");
	pthread_detach(worker);
}

static uint64_t ask_for_round(void)
{
	rounds_wanted = rounds_begun + 1;
	library_wake();
	return rounds_wanted;
}

static void wait_for_round(uint64_t round)
{
	while (rounds_ended < round)
		library_wait(false);
}

void buffers_flush(bool forced)
{
	static struct scratch scratch;
	static uint64_t turn;
	uint64_t number = machine_count(flushes, 1) + 1, now_ns = clock_read_ns(CLOCK_MONOTONIC);

	machine_count(forced_flushes, forced);
	library_lock();

	CUpti_BuffersCallbackCompleteFunc complete = activity.complete;

	/* Every other buffer goes by way of the worker, so that completions run side by side. */
	for (struct buffer *buffer = outstanding; buffer; buffer = buffer->next)
		if (buffer->state == BUFFER_OUT && (forced || buffer->finished_ns <= now_ns)) {
			seal(buffer);
			buffer->state = turn++ % 2 ? BUFFER_FOR_WORKER : BUFFER_FOR_FLUSH;
		}
	wants_empty_buffer = !forced && strikes(machine.modes.empty_every, number);

	uint64_t round = ask_for_round();

	while (complete_one(BUFFER_FOR_FLUSH, &scratch))
		continue;
	wait_for_round(round);
	library_unlock();
	if (complete != rival_complete && strikes(machine.modes.foreign_every, number))
		rival_misdeliver(complete);
}

void buffers_deliver_now(void)
{
	library_lock();
	if (*own_lane()) {
		seal(*own_lane());
		wait_for_round(ask_for_round());
	}
	library_unlock();
}
