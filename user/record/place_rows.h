/* The storing thread's side of places.h: each place's row in the recording. */
#pragma once

#include "base/hash_map.h"
#include "profile/writer.h"
#include "record/message.h"

/* Zeroed but for `writer`, it is empty. */
struct place_rows {
	struct profile_writer *writer;
	struct hash_map by_place;
};

void place_rows_update(struct place_rows *rows, const struct place_message *message);

/* The container's ID in the present file, or 0 for none. */
uint32_t place_rows_id(struct place_rows *rows, uint64_t place);

void place_rows_clear(struct place_rows *rows);
