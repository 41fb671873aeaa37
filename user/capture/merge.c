#include "capture/merge.h"

static void push(struct merge *merge, struct merge_entry entry)
{
	size_t i = merge->heap_count++;

	for (; i && merge->heap[(i - 1) / 2].time_ns > entry.time_ns; i = (i - 1) / 2)
		merge->heap[i] = merge->heap[(i - 1) / 2];
	merge->heap[i] = entry;
}

static struct merge_entry pop(struct merge *merge)
{
	struct merge_entry *heap = merge->heap, first = heap[0], last = heap[--merge->heap_count];
	size_t i = 0;

	for (size_t child; (child = 2 * i + 1) < merge->heap_count; i = child) {
		if (child + 1 < merge->heap_count && heap[child + 1].time_ns < heap[child].time_ns)
			child++;
		if (heap[child].time_ns >= last.time_ns)
			break;
		heap[i] = heap[child];
	}
	heap[i] = last;
	return first;
}

/* Enters the source's next record, if it has one. False if that record's time is not known yet. */
static bool offer(struct merge *merge, size_t source)
{
	const struct wire_header *record;
	uint64_t time_ns;
	int found;

	if (source >= merge->ring_count) {
		if (cpu_peek(&merge->cpus[source - merge->ring_count], &time_ns))
			push(merge, (struct merge_entry){ time_ns, source });
		return true;
	}
	found = ring_peek(&merge->rings[source], &record);
	if (found > 0)
		push(merge, (struct merge_entry){ record->time_ns, source });
	return found >= 0;
}

static void deliver(struct merge *merge, struct merge_entry entry,
		    const struct capture_handler *handler)
{
	struct capture_event event = { .kind = CAPTURE_RECORD, .time_ns = entry.time_ns };

	if (entry.source >= merge->ring_count) {
		cpu_deliver(&merge->cpus[entry.source - merge->ring_count], handler);
		return;
	}
	ring_peek(&merge->rings[entry.source], &event.record);
	handler->handle(handler->context, &event);
	ring_pop(&merge->rings[entry.source]);
}

bool merge_deliver(struct merge *merge, uint64_t watermark_ns,
		   const struct capture_handler *handler)
{
	merge->heap_count = 0;
	for (size_t i = 0; i < merge->ring_count; i++)
		ring_begin(&merge->rings[i]);
	for (size_t i = 0; i < merge->cpu_count; i++)
		cpu_begin(&merge->cpus[i]);
	for (size_t i = 0; i < merge->ring_count + merge->cpu_count; i++)
		if (!offer(merge, i))
			return false;
	while (merge->heap_count && merge->heap[0].time_ns <= watermark_ns) {
		struct merge_entry entry = pop(merge);

		deliver(merge, entry, handler);
		if (!offer(merge, entry.source))
			return false;
	}
	return true;
}
