#include "gpu/queue.h"

#include "base/common.h"

void *queue_push(struct queue *queue)
{
	if (queue_count(queue) == queue->capacity) {
		struct queue grown = *queue;

		grown.capacity = MAX(queue->capacity * 2, 64);
		grown.items = malloc(grown.capacity * grown.item_size);
		if (!grown.items)
			return NULL;
		for (uint64_t number = queue->first; number < queue->end; number++)
			memcpy(queue_at(&grown, number), queue_at(queue, number), queue->item_size);
		free(queue->items);
		*queue = grown;
	}
	return queue_at(queue, queue->end++);
}

void queue_clear(struct queue *queue)
{
	free(queue->items);
	*queue = (struct queue){ .item_size = queue->item_size };
}
