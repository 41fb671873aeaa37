#include "agent/slice_rows.h"

#include "base/clock.h"
#include "gpu/attribution.h"
#include "profile/input.h"

/* A slice's weights then sum to less than 2^63. It is over a day. */
#define WEIGHT_LIMIT_NS (UINT64_C(1) << 47)

enum {
	RATE_LIMIT_HZ = 1000000,
	LABEL_LIMIT = 1000,
};

enum table {
	TABLE_MODULES,
	TABLE_FRAMES,
	TABLE_STACKS,
	TABLE_PROCESSES,
	TABLE_CONTAINERS,
	TABLE_THREADS,
	TABLE_LAUNCHES,
	TABLES
};

struct stored_node {
	uint64_t id, frame;
};

struct loader {
	sqlite3 *database;
	struct profile *profile;
	int64_t wall_offset_ns;
	bool with_stacks;
	int failure;
	sqlite3_stmt *finders[TABLES];
	struct hash_map ids[TABLES]; /* the profile's, by the file's */
	ARRAY(struct stored_node) path;
	ARRAY(uint32_t) depths; /* by the profile's stack */
};

static void check(struct loader *loader, bool done)
{
	if (!done)
		loader->failure = -ENOMEM;
}

static sqlite3_stmt *prepare(struct loader *loader, const char *table, const char *columns,
			     const char *condition)
{
	sqlite3_stmt *row = NULL;
	char sql[256];

	snprintf(sql, sizeof(sql), "SELECT %s FROM %s WHERE %s", columns, table, condition);
	if (!input_has_plain_table(loader->database, table) ||
	    sqlite3_prepare_v2(loader->database, sql, -1, &row, NULL) != SQLITE_OK)
		loader->failure = loader->failure ?: -EIO;
	return row;
}

static bool step(struct loader *loader, sqlite3_stmt *row)
{
	int result = loader->failure ? SQLITE_DONE : sqlite3_step(row);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		loader->failure = result == SQLITE_NOMEM ? -ENOMEM : -EIO;
	return result == SQLITE_ROW;
}

static uint64_t number(sqlite3_stmt *row, int column)
{
	return sqlite3_column_int64(row, column);
}

static const char *text(struct loader *loader, sqlite3_stmt *row, int column)
{
	const char *stored = (const char *)sqlite3_column_text(row, column), *clean;

	if (!stored)
		return "";
	clean = profile_text(loader->profile, stored, sqlite3_column_bytes(row, column));
	check(loader, clean);
	return clean ?: "";
}

/* Returns the row, or NULL if it is missing. It lasts until the next one of its table. */
static sqlite3_stmt *find(struct loader *loader, enum table table, uint64_t id)
{
	static const char *const tables[TABLES][2] = {
		[TABLE_MODULES] = { "modules", "path, build_id" },
		[TABLE_FRAMES] = { "frames", "kind, name, module, file, line" },
		[TABLE_STACKS] = { "stacks", "parent, frame" },
		[TABLE_PROCESSES] = { "processes", "rank" },
		[TABLE_CONTAINERS] = { "containers",
				       "container_id, name, image, runtime, pod, namespace, "
				       "pod_uid, job, unit, cgroup" },
		[TABLE_THREADS] = { "threads", "process, process_name, container" },
		[TABLE_LAUNCHES] = { "launches",
				     "start_ns, thread, class, stack, ranges, probability" },
	};
	sqlite3_stmt **row = &loader->finders[table];

	if (!id || loader->failure)
		return NULL;
	if (!*row && !(*row = prepare(loader, tables[table][0], tables[table][1], "id = ?")))
		return NULL;
	sqlite3_reset(*row);
	sqlite3_bind_int64(*row, 1, id);
	return step(loader, *row) ? *row : NULL;
}

/* Appends a row to the profile, and returns its ID there; or 0 if memory runs out. */
typedef uint32_t row_adder(struct loader *loader, sqlite3_stmt *row);

#define APPEND(table, ...) (array_push(table, __VA_ARGS__) ? (table)->count - 1 : 0)

/* Translates a reference, and reads its row the first time. One that leads nowhere gives 0. */
static uint32_t refer(struct loader *loader, enum table table, uint64_t stored, row_adder *add)
{
	uint32_t id = hash_map_get(&loader->ids[table], stored);
	sqlite3_stmt *row = id ? NULL : find(loader, table, stored);

	if (row) {
		id = add(loader, row);
		check(loader, id && hash_map_put(&loader->ids[table], stored, id));
	}
	return id;
}

static uint32_t add_module(struct loader *loader, sqlite3_stmt *row)
{
	struct profile_module module = { text(loader, row, 0), text(loader, row, 1) };

	return APPEND(&loader->profile->modules, module);
}

static uint32_t add_frame(struct loader *loader, sqlite3_stmt *row)
{
	struct profile_frame frame = {
		.kind = number(row, 0) <= FRAME_RANGE ? number(row, 0) : FRAME_NATIVE,
		.name = text(loader, row, 1),
		.module = refer(loader, TABLE_MODULES, number(row, 2), add_module),
		.file = text(loader, row, 3),
		.line = number(row, 4),
	};

	return APPEND(&loader->profile->frames, frame);
}

/* Climbs to a node that is known, and adds those below it. A broken stack is marked as cut. */
static uint32_t refer_to_stack(struct loader *loader, uint64_t stored)
{
	struct hash_map *known = &loader->ids[TABLE_STACKS];
	uint32_t stack = 0;

	loader->path.count = 0;
	while (stored && loader->with_stacks && !(stack = hash_map_get(known, stored))) {
		sqlite3_stmt *row = find(loader, TABLE_STACKS, stored);

		if (!row || number(row, 0) >= stored || loader->path.count == PROFILE_DEPTH_LIMIT) {
			stack = PROFILE_TRUNCATED;
			break;
		}
		check(loader,
		      array_push(&loader->path, (struct stored_node){ stored, number(row, 1) }));
		stored = number(row, 0);
	}
	while (loader->path.count && !loader->failure) {
		struct stored_node from = loader->path.items[--loader->path.count];
		struct stack_node node = {
			loader->depths.items[stack] < PROFILE_DEPTH_LIMIT ? stack
									  : PROFILE_TRUNCATED,
			refer(loader, TABLE_FRAMES, from.frame, add_frame),
		};
		uint32_t depth = loader->depths.items[node.parent] + 1;

		stack = APPEND(&loader->profile->stacks, node);
		check(loader, stack && array_push(&loader->depths, depth) &&
				      hash_map_put(known, from.id, stack));
	}
	return stack;
}

static uint32_t add_process(struct loader *loader, sqlite3_stmt *row)
{
	struct sourced_process process = { .process.rank = text(loader, row, 0) };

	return APPEND(&loader->profile->processes, process);
}

static uint32_t add_container(struct loader *loader, sqlite3_stmt *row)
{
	struct container container;

	for (int i = 0; i < CONTAINER_TEXTS; i++)
		container.texts[i] = text(loader, row, i);
	return APPEND(&loader->profile->containers, container);
}

static uint32_t add_thread(struct loader *loader, sqlite3_stmt *row)
{
	struct profile_thread thread = {
		.process = refer(loader, TABLE_PROCESSES, number(row, 0), add_process),
		.process_name = text(loader, row, 1),
		.name = "",
		.container = refer(loader, TABLE_CONTAINERS, number(row, 2), add_container),
	};

	return APPEND(&loader->profile->threads, thread);
}

static uint32_t add_launch(struct loader *loader, sqlite3_stmt *row)
{
	struct profile_launch launch = {
		.start_ns = number(row, 0) + loader->wall_offset_ns,
		.thread = refer(loader, TABLE_THREADS, number(row, 1), add_thread),
		.launch_class = number(row, 2),
		.stack = refer_to_stack(loader, number(row, 3)),
		.ranges = refer_to_stack(loader, number(row, 4)),
		.probability = sqlite3_column_double(row, 5),
	};

	if (!(launch.probability > 1e-12 && launch.probability <= 1))
		launch.probability = 1;
	return APPEND(&loader->profile->launches, launch);
}

static bool add_sample(struct loader *loader, sqlite3_stmt *row, uint32_t thread)
{
	struct profile_sample sample = {
		.thread = thread,
		.stack = refer_to_stack(loader, number(row, 1)) ?: PROFILE_TRUNCATED,
	};

	return array_push(&loader->profile->samples, sample);
}

static bool add_operation(struct loader *loader, sqlite3_stmt *row, uint32_t thread)
{
	struct profile_operation operation = {
		.thread = thread,
		.duration_ns = MIN(number(row, 1), WEIGHT_LIMIT_NS),
	};

	if (loader->with_stacks) {
		operation.frame = refer(loader, TABLE_FRAMES, number(row, 2), add_frame);
		operation.launch = refer(loader, TABLE_LAUNCHES, number(row, 3), add_launch);
		operation.estimated_stack = refer_to_stack(loader, number(row, 4));
	}
	return array_push(&loader->profile->operations,
			  (struct attributed_operation){ .operation = operation });
}

static bool add_wait(struct loader *loader, sqlite3_stmt *row, uint32_t thread)
{
	struct profile_wait wait = {
		.thread = thread,
		.stack = refer_to_stack(loader, number(row, 1)) ?: PROFILE_TRUNCATED,
		.weight_ns = MIN(number(row, 2), WEIGHT_LIMIT_NS),
	};

	wait.duration_ns = wait.weight_ns;
	return array_push(&loader->profile->waits, wait);
}

static void read_events(struct loader *loader, const struct slice *slice, enum metric metric)
{
	static const struct {
		const char *table, *columns;
		bool (*add)(struct loader *loader, sqlite3_stmt *row, uint32_t thread);
	} events[SLICE_METRICS] = {
		[METRIC_CPU] = { "samples", "thread, stack", add_sample },
		[METRIC_GPU] = { "operations",
				 "thread, duration_ns, frame, launch, estimated_stack",
				 add_operation },
		[METRIC_WAIT] = { "waits", "thread, stack, weight_ns", add_wait },
	};
	char range[100];
	sqlite3_stmt *row;

	if (slice->from.rows[metric] == slice->to.rows[metric])
		return;
	snprintf(range, sizeof(range), "id > %lu AND id <= %lu LIMIT %d", slice->from.rows[metric],
		 slice->to.rows[metric], SLICE_ROW_LIMIT);
	row = prepare(loader, events[metric].table, events[metric].columns, range);
	while (step(loader, row)) {
		uint32_t thread = refer(loader, TABLE_THREADS, number(row, 0), add_thread);

		check(loader, events[metric].add(loader, row, thread));
	}
	sqlite3_finalize(row);
}

static void read_header(struct loader *loader, const struct slice *slice)
{
	struct profile_source source = { "", "", "", "", "", .rate_hz = 1 };
	sqlite3_stmt *row = prepare(loader, "recording", "host, rate_hz", "1");

	if (step(loader, row)) {
		source.host = text(loader, row, 0);
		source.rate_hz = MAX(MIN(number(row, 1), RATE_LIMIT_HZ), 1);
	}
	sqlite3_finalize(row);
	source.start_ns = slice->start_ns;
	source.end_ns = slice->end_ns;
	check(loader, array_push(&loader->profile->sources, source));

	row = prepare(loader, "labels", "key, value", "1");
	for (int i = 0; i < LABEL_LIMIT && step(loader, row); i++)
		check(loader, profile_add_label(loader->profile, text(loader, row, 0),
						text(loader, row, 1)));
	sqlite3_finalize(row);
}

int slice_rows_read(sqlite3 *database, int64_t wall_offset_ns, bool with_stacks,
		    struct slice *slice)
{
	struct loader loader = { .database = database,
				 .profile = profile_new(),
				 .wall_offset_ns = wall_offset_ns,
				 .with_stacks = with_stacks };
	struct error error;

	if (!loader.profile)
		return -ENOMEM;
	for (size_t stack = 0; stack < loader.profile->stacks.count; stack++)
		check(&loader, array_push(&loader.depths, stack != 0));
	read_header(&loader, slice);
	for (int metric = 0; metric < SLICE_METRICS; metric++)
		read_events(&loader, slice, metric);
	for (int table = 0; table < TABLES; table++) {
		sqlite3_finalize(loader.finders[table]);
		hash_map_clear(&loader.ids[table]);
	}
	free(loader.path.items);
	free(loader.depths.items);
	if (!loader.failure && with_stacks)
		loader.failure = gpu_attribute(loader.profile, &error);
	if (loader.failure)
		profile_free(loader.profile);
	else
		slice->profile = loader.profile;
	return loader.failure;
}
