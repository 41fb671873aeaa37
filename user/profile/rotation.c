#include "profile/rotation.h"

#include "profile/schema.h"
#include "profile/writer_state.h"

/* A row as it was interned. `first` is the caller's to free. */
struct contents {
	uint32_t numbers[3];
	char *first;
	const char *second;
};

void profile_writer_exchange(struct profile_writer *writer, struct profile_writer *next)
{
	const struct profile_writer earlier = *writer;

	*writer = *next;
	*next = earlier;
	writer->generation = earlier.generation + 1;
}

uint32_t profile_writer_generation(const struct profile_writer *writer)
{
	return writer->generation;
}

static struct contents unpack(const struct interner *interner, uint32_t id)
{
	const struct writer_key *key = (const struct writer_key *)interner_get(interner, id);

	return (struct contents){ { key->numbers[0], key->numbers[1], key->numbers[2] },
				  strndup(key->texts, key->first_size),
				  key->texts + key->first_size };
}

static uint32_t carry_module(struct profile_writer *writer, const struct profile_writer *earlier,
			     uint32_t module)
{
	struct contents row;
	uint32_t id;

	if (!module)
		return 0;
	row = unpack(&earlier->modules, module);
	id = profile_writer_module(writer, row.first, row.second);
	free(row.first);
	return id;
}

uint32_t profile_writer_carry_frame(struct profile_writer *writer, struct profile_writer *earlier,
				    uint32_t frame)
{
	uint32_t id = hash_map_get(&earlier->carried_frames, frame);
	uint32_t own = hash_map_get(&earlier->own_frames, frame);
	struct contents row;

	if (id || !frame)
		return id;
	row = own ? unpack(&earlier->own_contents, own) : unpack(&earlier->frames, frame);
	if (row.numbers[0] <= FRAME_RANGE)
		id = profile_writer_frame(
			writer,
			&(struct profile_frame){ row.numbers[0], row.first,
						 carry_module(writer, earlier, row.numbers[1]),
						 *row.second ? row.second : NULL, row.numbers[2] });
	free(row.first);
	if (id)
		hash_map_put(&earlier->carried_frames, frame, id);
	return id;
}

uint32_t profile_writer_carry_stack(struct profile_writer *writer, struct profile_writer *earlier,
				    uint32_t stack)
{
	uint32_t id = hash_map_get(&earlier->carried_stacks, stack);
	AUTO_FREE uint32_t *frames = NULL;
	size_t depth = 0;

	if (id || !stack)
		return id;
	for (uint32_t at = stack; at; at = stack_tree_node(&earlier->tree, at).parent)
		depth++;
	frames = calloc(depth, sizeof(*frames));
	if (!frames)
		return 0;
	for (size_t at = stack, i = depth; at; at = stack_tree_node(&earlier->tree, at).parent)
		frames[--i] = profile_writer_carry_frame(writer, earlier,
							 stack_tree_node(&earlier->tree, at).frame);
	id = profile_writer_stack(writer, frames, depth);
	if (id)
		hash_map_put(&earlier->carried_stacks, stack, id);
	return id;
}

uint32_t profile_writer_carry_device(struct profile_writer *writer,
				     const struct profile_writer *earlier, uint32_t device)
{
	struct contents row;

	if (!device)
		return 0;
	row = unpack(&earlier->devices, device);
	device = profile_writer_device(writer, row.first, row.second);
	free(row.first);
	return device;
}

uint32_t profile_writer_carry_thread(struct profile_writer *writer,
				     const struct profile_writer *earlier, uint32_t thread,
				     uint32_t sibling)
{
	const struct writer_key *like;
	struct contents row;

	if (!thread || !sibling)
		return sibling;
	like = (const struct writer_key *)interner_get(&writer->threads, sibling);
	row = unpack(&earlier->threads, thread);
	thread = profile_writer_thread(
		writer, &(struct profile_thread){ like->numbers[0], row.numbers[1], row.first,
						  row.second, like->numbers[2] });
	free(row.first);
	return thread;
}

/* -1 after a failure. */
static int64_t read_number(sqlite3 *database, sqlite3_stmt **statement, const char *sql)
{
	int64_t number = -1;

	if ((*statement || sqlite3_prepare_v2(database, sql, -1, statement, NULL) == SQLITE_OK) &&
	    sqlite3_step(*statement) == SQLITE_ROW)
		number = sqlite3_column_int64(*statement, 0);
	sqlite3_reset(*statement);
	return number;
}

struct writer_load profile_writer_load(struct profile_writer *writer)
{
	sqlite3 *database = writer->store.database;
	size_t slots = writer->stacks.capacity + writer->tree.ids.capacity;
	struct writer_load load = {
		.memory_bytes =
			writer->interned_bytes + slots * sizeof(struct hash_slot) +
			writer->tree.nodes.count * (sizeof(struct stack_node) + sizeof(uint32_t)),
	};
	int moved = 0;
	int64_t pages;

	if (writer->store.failure)
		return load;
	pages = read_number(database, &writer->statements.pages, "PRAGMA page_count");
	load.file_bytes = MAX(pages, 0) * STORE_PAGE_BYTES;
	sqlite3_file_control(database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
	load.misplaced = moved;
	return load;
}

uint64_t profile_writer_sample_count(const struct profile_writer *writer)
{
	return writer->sample_count;
}

const uint64_t *profile_writer_loss_totals(const struct profile_writer *writer)
{
	return writer->loss_totals;
}

int profile_tidy(const char *path)
{
	struct store store = { .durable = true };
	sqlite3_stmt *tables = NULL;
	bool empty;

	store_open(&store, path);
	empty = !store.failure &&
		read_number(store.database, &tables, "SELECT count(*) FROM sqlite_schema") == 0;
	store_leave_one_file(&store);
	store_close(&store);
	return empty ? -ENODATA : store.failure;
}
