/* A second client that does not subscribe, yet takes the activity API over, as PyTorch's does. */
#include "cupti/tracer.h"

#define BUFFER_SIZE 65536
#define BUFFER_COUNT 64

/* Not from the heap, so that a client that frees one of these crashes. */
static struct {
	uint64_t pool[BUFFER_COUNT][BUFFER_SIZE / sizeof(uint64_t)];
	newest_kernel strays[BUFFER_COUNT][2];
} memory;
static _Atomic bool in_use[BUFFER_COUNT];

static const uint64_t rival_kinds =
	1 << CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | 1 << CUPTI_ACTIVITY_KIND_MEMCPY |
	1 << CUPTI_ACTIVITY_KIND_MEMCPY2 | 1 << CUPTI_ACTIVITY_KIND_MEMSET;

bool rival_owns(const uint8_t *bytes)
{
	return (uintptr_t)bytes - (uintptr_t)&memory < sizeof(memory);
}

void rival_request(uint8_t **bytes, size_t *size, size_t *records_most)
{
	*bytes = NULL;
	*size = BUFFER_SIZE;
	*records_most = 0;
	for (size_t i = 0; i < BUFFER_COUNT && !*bytes; i++)
		if (!atomic_exchange(&in_use[i], true))
			*bytes = (uint8_t *)memory.pool[i];
}

void rival_complete(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t used)
{
	(void)context, (void)stream, (void)size, (void)used;
	if (rival_owns(bytes))
		in_use[(bytes - (uint8_t *)memory.pool) / BUFFER_SIZE] = false;
}

void rival_begin(void)
{
	library_lock();
	activity.request = rival_request;
	activity.complete = rival_complete;
	machine.counts.enabled_kinds |= rival_kinds;
	clock_hand_to_rival();
	buffers_start();
	library_unlock();
}

void rival_end(void)
{
	library_lock();
	machine.counts.enabled_kinds &= ~rival_kinds;
	library_unlock();
}

void rival_misdeliver(CUpti_BuffersCallbackCompleteFunc complete)
{
	uint64_t now = clock_from_monotonic(clock_read_ns(CLOCK_MONOTONIC));
	const newest_kernel expected[2] = { {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.start = now - NS_PER_MS,
		.end = now,
		.correlationId = 1,
		.name = "foreign_kernel",
	} };
	uint8_t *bytes = (uint8_t *)memory.strays[machine_count(foreign_buffers, 1) % BUFFER_COUNT];
	const char *outside = machine_thread.inside;

	memcpy(bytes, expected, sizeof(expected));
	machine_thread.inside = "a buffer completion callback";
	complete(NULL, 0, bytes, sizeof(expected), release->kernel_size);
	machine_thread.inside = outside;
	if (memcmp(bytes, (const uint8_t *)expected, sizeof(expected)) != 0)
		machine_breach("the client wrote to a buffer that belongs to another client");
}
