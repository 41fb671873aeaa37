/* The thread that does everything slow: it names frames and writes the recording. */
#pragma once

#include "profile/writer.h"
#include "record/queue.h"
#include "record/voice.h"

struct storage;

/* The thread has `writer` to itself until it is stopped. `series` may be NULL. */
int storage_new(struct profile_writer *writer, struct series *series, struct queue *queue,
		const struct voice *voice, bool no_dwarf, struct storage **storage);

/* Whether writing has failed, after which nothing more is stored. */
bool storage_has_failed(const struct storage *storage);

/* Closes the queue, waits for all that is in it, and frees the storage. */
void storage_stop(struct storage *storage);
