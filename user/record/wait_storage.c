#include "record/wait_storage.h"

#include "profile/waits.h"

static uint32_t add_mark(struct wait_storage *storage, const char *name)
{
	return profile_writer_frame(storage->writer,
				    &(struct profile_frame){ .kind = FRAME_MARK, .name = name });
}

void wait_storage_set_stack(struct wait_storage *storage, const uint32_t *frames, size_t count)
{
	storage->frames.count = 0;
	if (!count || !array_reserve(&storage->frames, count))
		return;
	memcpy(storage->frames.items, frames, count * sizeof(*frames));
	storage->frames.count = count;
}

static void keep_stack(const struct wait_storage *storage, struct kept_stack *kept)
{
	size_t size = storage->frames.count * sizeof(*kept->frames);

	free(kept->frames);
	free(kept->pieces.items);
	*kept = (struct kept_stack){ .generation = storage->generation,
				     .count = storage->frames.count,
				     .frames = malloc(size + 1) };
	if (kept->frames && size)
		memcpy(kept->frames, storage->frames.items, size);
}

static void choose_stack(struct wait_storage *storage, const struct wait_message *message)
{
	struct kept_stack *kept = message->kept;

	if (message->follows_stack) {
		if (kept)
			keep_stack(storage, kept);
	} else if (kept && kept->frames && kept->generation == storage->generation) {
		wait_storage_set_stack(storage, kept->frames, kept->count);
	} else if (message->part_count) {
		wait_storage_set_stack(storage, &(uint32_t){ add_mark(storage, MARK_TRUNCATED) },
				       1);
		profile_writer_loss(storage->writer, LOSS_WAIT_NO_STACK, 1);
	}
}

/* Of a process outside the target, only the IDs and the names are stored. */
static uint32_t stranger_thread(struct wait_storage *storage, const struct wire_task *task)
{
	uint64_t key = hash_mix(hash_mix(task->pid, task->start_ns), task->exec_id);
	struct profile_thread thread = { .process = hash_map_get(&storage->strangers, key),
					 .tid = task->tid,
					 .process_name = task->process_name,
					 .name = task->name };

	if (!thread.process) {
		thread.process = profile_writer_process(
			storage->writer, &(struct profile_process){ .pid = task->pid,
								    .inner_pid = task->inner_pid,
								    .start_ns = task->start_ns });
		if (thread.process)
			hash_map_put(&storage->strangers, key, thread.process);
	}
	return profile_writer_thread(storage->writer, &thread);
}

static uint32_t marked_stack(struct wait_storage *storage, enum wait_state state)
{
	if (!storage->marks[state])
		storage->marks[state] = add_mark(storage, wait_state_mark(state));
	if (!array_push(&storage->frames, storage->marks[state]))
		return 0;
	return profile_writer_stack(storage->writer, storage->frames.items,
				    storage->frames.count--);
}

/* Only the last piece of a long wait comes with the waker, which is that of them all. */
static void share_waker(struct wait_storage *storage, struct kept_stack *kept, uint64_t piece,
			uint32_t waker)
{
	if (!kept || kept->generation != storage->generation)
		return;
	if (!waker) {
		if (!array_push(&kept->pieces, piece))
			profile_writer_loss(storage->writer, LOSS_NO_MEMORY, 1);
		return;
	}
	while (kept->pieces.count)
		profile_writer_set_waker(storage->writer, kept->pieces.items[--kept->pieces.count],
					 waker);
}

void wait_storage_add(struct wait_storage *storage, const struct wait_message *message,
		      uint32_t thread, uint32_t waker)
{
	choose_stack(storage, message);
	for (uint32_t i = 0; i < message->part_count; i++) {
		struct profile_wait wait = message->parts[i];
		uint64_t piece;

		wait.thread = thread;
		wait.stack = marked_stack(storage, wait.state);
		if (wait_is_blocked(wait.state) && message->waker.pid)
			wait.waker = waker ?: stranger_thread(storage, &message->waker);
		piece = profile_writer_wait(storage->writer, &wait);
		if (wait_is_blocked(wait.state))
			share_waker(storage, message->kept, piece, wait.waker);
	}
}

void wait_storage_turn(struct wait_storage *storage)
{
	storage->generation++;
	memset(storage->marks, 0, sizeof(storage->marks));
	hash_map_clear(&storage->strangers);
}

void wait_storage_clear(struct wait_storage *storage)
{
	free(storage->frames.items);
	hash_map_clear(&storage->strangers);
}
