/* Gives waits their stacks, marks and wakers, and writes them. It belongs to the storing thread. */
#pragma once

#include "base/array.h"
#include "base/hash_map.h"
#include "profile/writer.h"
#include "record/wait_message.h"

/* Zeroed but for the writer, it is ready. */
struct wait_storage {
	struct profile_writer *writer;
	ARRAY(uint32_t) frames; /* of the stack in hand, root first */

	/* IDs in the file of this generation. */
	uint32_t generation;
	uint32_t marks[WAIT_STATES];
	struct hash_map strangers; /* wakers' processes that are not followed */
};

/* Takes the stack for the wait that comes next. */
void wait_storage_set_stack(struct wait_storage *storage, const uint32_t *frames, size_t count);

/* `waker` is 0 unless the message has a subject for it. */
void wait_storage_add(struct wait_storage *storage, const struct wait_message *message,
		      uint32_t thread, uint32_t waker);

/* A new file has begun. */
void wait_storage_turn(struct wait_storage *storage);

void wait_storage_clear(struct wait_storage *storage);
