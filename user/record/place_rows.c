#include "record/place_rows.h"

#include "profile/rotation.h"

struct place_row {
	struct container *container;
	uint32_t id; /* 0 until it is needed */
	uint64_t generation;
};

static void row_free(struct place_row *row)
{
	if (row)
		free(row->container);
	free(row);
}

void place_rows_update(struct place_rows *rows, const struct place_message *message)
{
	struct place_row *old = hash_map_get_pointer(&rows->by_place, message->place), *row;

	/* The names have come late, and the place may never be seen again. */
	if (old && old->id && old->generation == profile_writer_generation(rows->writer) &&
	    message->container &&
	    container_key(old->container) == container_key(message->container))
		profile_writer_container(rows->writer, message->container);
	hash_map_remove(&rows->by_place, message->place);
	row_free(old);
	if (!message->container)
		return;
	row = calloc(1, sizeof(*row));
	if (row && hash_map_put_pointer(&rows->by_place, message->place, row)) {
		row->container = message->container;
		return;
	}
	profile_writer_loss(rows->writer, LOSS_NO_MEMORY, 1);
	free(message->container);
	free(row);
}

uint32_t place_rows_id(struct place_rows *rows, uint64_t place)
{
	struct place_row *row = hash_map_get_pointer(&rows->by_place, place);
	uint64_t generation = profile_writer_generation(rows->writer);

	if (!row)
		return 0;
	if (!row->id || row->generation != generation) {
		row->id = profile_writer_container(rows->writer, row->container);
		row->generation = generation;
	}
	return row->id;
}

void place_rows_clear(struct place_rows *rows)
{
	hash_map_for_each(&rows->by_place, slot)
		row_free(slot->pointer);
	hash_map_clear(&rows->by_place);
}
