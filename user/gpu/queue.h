/* A first-in, first-out queue of items of one size, which are numbered as they are pushed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct queue {
	size_t item_size; /* the rest starts as zeros */
	size_t capacity;  /* a power of two */
	uint64_t first, end;
	char *items;
};

static inline size_t queue_count(const struct queue *queue)
{
	return queue->end - queue->first;
}

/* Items move when the queue is pushed to. */
static inline void *queue_at(const struct queue *queue, uint64_t number)
{
	return queue->items + (number & (queue->capacity - 1)) * queue->item_size;
}

static inline void *queue_oldest(const struct queue *queue)
{
	return queue_count(queue) ? queue_at(queue, queue->first) : NULL;
}

static inline void queue_pop(struct queue *queue)
{
	queue->first++;
}

/* Returns room for the new item, or NULL if memory runs out. */
void *queue_push(struct queue *queue);
void queue_clear(struct queue *queue);
