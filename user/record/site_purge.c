#include "record/site_purge.h"

static void release_arena(void *arena)
{
	arena_clear(arena);
	free(arena);
}

static void purge_binary(struct outbox *outbox, struct binary *binary)
{
	struct arena *arena = malloc(sizeof(*arena));
	struct free_message *message =
		arena ? outbox_add(outbox, MESSAGE_FREE, NULL, sizeof(*message)) : NULL;

	if (!message) {
		free(arena);
		return;
	}
	*arena = site_give_up_all(binary);
	message->release = release_arena;
	message->pointer = arena;
}

static void purge_process(void *outbox, struct process *process)
{
	for (size_t i = 0; i < process->space.mappings.count; i++) {
		const struct mapped_file *file = process->space.mappings.items[i].file;

		/* The rules of a file that was rewritten could not be read again. */
		if (file && file->binary && file->binary->sites.count && !file->binary->changed)
			purge_binary(outbox, file->binary);
	}
}

void site_purge(struct process_table *table, struct unwind_cache *cache, struct outbox *outbox)
{
	process_table_visit(table, purge_process, outbox);
	memset(cache->memos, 0, sizeof(cache->memos));
}
