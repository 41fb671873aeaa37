/* A bounded queue of messages from one thread to another. The sender never waits. */
#pragma once

#include "record/message.h"

struct queue;

struct queue *queue_new(size_t most_bytes);
void queue_free(struct queue *queue);

/*
 * Returns room for a message of `size` bytes, with the header filled in, or NULL if memory runs
 * out. Samples, launches and batches are also refused when the queue is full.
 */
void *queue_add(struct queue *queue, struct message header, size_t size);

/* Hands over what has been added, unless the receiver is behind anyway. */
void queue_flush(struct queue *queue);

/* Hands over everything, and tells the receiver that no more will come. */
void queue_close(struct queue *queue);

/* Whether the receiver should stop dawdling: half of the room for samples is taken. */
bool queue_is_filling(const struct queue *queue);

/* For the receiver: about how old its message is, or 0 once the queue is closed. */
uint64_t queue_lag_ns(const struct queue *queue);

/* Waits for the next message, which lasts until the next call. NULL at the end. */
const struct message *queue_take(struct queue *queue);
