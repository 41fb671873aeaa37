/* Handing a buffer to the client: shuffled, with names that die afterwards, and counted. */
#include "base/hash_map.h"
#include "cupti/tracer.h"

#include <dlfcn.h>
#include <pthread.h>

#define RESERVE(array, more) (array_reserve(array, more) ? (void)0 : machine_panic("out of memory"))

static __typeof__(cuptiActivityGetNextRecord) *real_next_record;

static CUpti_Activity *record_at(const struct buffer *buffer, size_t offset)
{
	return (CUpti_Activity *)(buffer->bytes + offset);
}

static void find_records(const struct buffer *buffer, struct scratch *scratch)
{
	if (buffers_checksum(buffer->bytes, buffer->used) != buffer->checksum)
		machine_breach("a buffer was changed or freed while CUPTI owned it");
	scratch->offsets.count = 0;
	RESERVE(&scratch->offsets, buffer->records);
	for (size_t offset = 0; scratch->offsets.count < buffer->records;
	     offset += record_size(record_at(buffer, offset)->kind))
		scratch->offsets.items[scratch->offsets.count++] = offset;
}

static void shuffle(const struct buffer *buffer, struct scratch *scratch)
{
	uint32_t *offsets = scratch->offsets.items;
	size_t used = 0;

	RESERVE(&scratch->bytes, buffer->used);
	memcpy(scratch->bytes.items, buffer->bytes, buffer->used);
	for (size_t i = 0; i < buffer->records; i++) {
		size_t pick = i + hash_mix(++scratch->random, 0) % (buffer->records - i);
		const CUpti_Activity *record = (void *)(scratch->bytes.items + offsets[pick]);
		size_t size = record_size(record->kind);

		memcpy(buffer->bytes + used, record, size);
		offsets[pick] = offsets[i];
		offsets[i] = used;
		used += size;
	}
}

static const char **find_name(CUpti_Activity *record)
{
	size_t offset = 0;

	if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
		offset = offsetof(CUpti_ActivityKernel10, name);
	if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
		offset = offsetof(CUpti_ActivityDevice5, name);
	return offset ? (const char **)((char *)record + offset) : NULL;
}

/*
 * Moves the names to scratch space, which the next buffer's names overwrite. Records mostly share
 * a name's copy. While the space may still move, they hold its offset plus one.
 */
static void lend_names(const struct buffer *buffer, struct scratch *scratch)
{
	struct {
		const char *name;
		size_t place;
	} recent[256] = {};

	scratch->names.count = 0;
	for (size_t i = 0; i < buffer->records; i++) {
		const char **name = find_name(record_at(buffer, scratch->offsets.items[i]));

		if (!name || !*name)
			continue;

		__auto_type entry = &recent[hash_mix((uintptr_t)*name, 0) % ARRAY_SIZE(recent)];

		if (entry->name != *name) {
			size_t size = strlen(*name) + 1;

			RESERVE(&scratch->names, size);
			memcpy(scratch->names.items + scratch->names.count, *name, size);
			entry->name = *name;
			entry->place = scratch->names.count + 1;
			scratch->names.count += size;
		}
		*name = STANDIN_HANDLE(entry->place);
	}
	for (size_t i = 0; i < buffer->records; i++) {
		const char **name = find_name(record_at(buffer, scratch->offsets.items[i]));

		if (name && *name)
			*name = scratch->names.items + (uintptr_t)*name - 1;
	}
}

/* Wipes the times that a forced flush comes too early for, and counts what is left. */
static void settle_times(const struct buffer *buffer, const struct scratch *scratch)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC), operations = 0, total_ns = 0, untimed = 0;
	uint64_t now = buffer->finished_ns > now_ns ? clock_from_monotonic(now_ns) : UINT64_MAX;

	for (size_t i = 0; i < buffer->records; i++) {
		CUpti_ActivityMemset4 *record =
			(void *)record_at(buffer, scratch->offsets.items[i]);

		if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
			continue;
		record->start = record->start > now ? 0 : record->start;
		record->end = record->end > now ? 0 : record->end;
		operations++;
		if (record->start && record->end >= record->start)
			total_ns += record->end - record->start;
		else
			untimed++;
	}
	machine_count(delivered_operations, operations);
	machine_count(delivered_ns, total_ns);
	machine_count(untimed_operations, untimed);
}

/* A namespace of its own keeps the real library from meeting the stand-in driver or the client. */
static void load_real_walker(void)
{
	void *library = dlmopen(LM_ID_NEWLM, REAL_CUPTI, RTLD_NOW);

	real_next_record = library ? dlsym(library, "cuptiActivityGetNextRecord") : NULL;
	if (!real_next_record)
		machine_panic("cannot load the real libcupti: %s", dlerror());
}

static void check_framing(const struct buffer *buffer, const struct scratch *scratch)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CUpti_Activity *record = NULL;

	pthread_once(&once, load_real_walker);
	for (size_t i = 0; i < buffer->records; i++)
		if (real_next_record(buffer->bytes, buffer->used, &record) ||
		    record != record_at(buffer, scratch->offsets.items[i]))
			machine_panic("the real libcupti does not find record %zu of a buffer", i);
	if (real_next_record(buffer->bytes, buffer->used, &record) != CUPTI_ERROR_MAX_LIMIT_REACHED)
		machine_panic("the real libcupti does not find the end of a buffer");
	machine_count(checked_buffers, 1);
}

void delivery_complete(const struct buffer *buffer, CUpti_BuffersCallbackCompleteFunc complete,
		       struct scratch *scratch)
{
	const char *outside = machine_thread.inside;

	/* A rival takes whatever comes, and then the client's buffers are gone for good. */
	if (complete == rival_complete) {
		complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
		return;
	}
	if (buffer->foreign) {
		rival_misdeliver(complete);
		rival_complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
		return;
	}
	if (buffer->records) {
		find_records(buffer, scratch);
		shuffle(buffer, scratch);
		lend_names(buffer, scratch);
		settle_times(buffer, scratch);
	}
	if (machine.modes.real_walker)
		check_framing(buffer, scratch);
	machine_thread.inside = "a buffer completion callback";
	complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	machine_thread.inside = outside;
	machine_count(buffers_completed, 1);
	for (size_t i = 0; i < scratch->names.count; i++)
		scratch->names.items[i] = scratch->names.items[i] ? '#' : '\0';
	scratch->names.count = 0;
}
