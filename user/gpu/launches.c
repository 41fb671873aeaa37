#include "gpu/launches.h"

#include "base/clock.h"
#include "profile/rotation.h"

#define RECENT_NS (5 * NS_PER_SECOND)
#define STACK_NS (30 * NS_PER_SECOND)
#define AWAITED_NS (600 * NS_PER_SECOND)

static struct known_launch *table_find(const struct launch_table *table, uint32_t correlation)
{
	uint64_t number = hash_map_get(&table->numbers, correlation);

	return number ? queue_at(&table->queue, number - 1) : NULL;
}

static void table_add(struct launches *launches, struct launch_table *table,
		      struct known_launch launch)
{
	struct known_launch *room = queue_push(&table->queue);

	if (room)
		*room = launch;
	if (!room || !hash_map_put(&table->numbers, launch.correlation, table->queue.end))
		profile_writer_loss(launches->writer, LOSS_NO_MEMORY, 1);
}

/* Takes the oldest launch out, if the table is full or it was known before `time_ns - age_ns`. */
static bool table_take_due(struct launch_table *table, size_t most, uint64_t age_ns,
			   uint64_t time_ns, struct known_launch *taken)
{
	const struct known_launch *oldest = queue_oldest(&table->queue);

	if (!oldest || (queue_count(&table->queue) < most && oldest->time_ns + age_ns >= time_ns))
		return false;
	*taken = *oldest;
	if (table_find(table, oldest->correlation) == oldest)
		hash_map_remove(&table->numbers, oldest->correlation);
	queue_pop(&table->queue);
	return true;
}

static void table_clear(struct launch_table *table)
{
	queue_clear(&table->queue);
	hash_map_clear(&table->numbers);
}

void launches_init(struct launches *launches, struct profile_writer *writer)
{
	const struct launch_table empty = { .queue.item_size = sizeof(struct known_launch) };

	*launches = (struct launches){ writer, empty, empty, empty };
}

void launches_clear(struct launches *launches)
{
	table_clear(&launches->stacks);
	table_clear(&launches->recent);
	table_clear(&launches->awaited);
}

/* Copies and memsets often run nothing, so theirs is not missed. */
static bool misses_work(const struct known_launch *launch)
{
	return !launch->has_work && launch->flags & (BATCH_OF_KERNEL | BATCH_OF_GRAPH);
}

/* An alias leaves the recent table right after its launch, and follows it. */
static bool is_awaited(const struct launches *launches, const struct known_launch *launch)
{
	if (launch->is_alias)
		return table_find(&launches->awaited, launch->alias_of);
	return !launch->has_work || launch->flags & BATCH_OF_GRAPH;
}

void launches_expire(struct launches *launches, uint64_t time_ns)
{
	struct known_launch old;

	while (table_take_due(&launches->stacks, LAUNCHES_STACKS_MOST, STACK_NS, time_ns, &old))
		continue;
	for (;;) {
		while (table_take_due(&launches->awaited, LAUNCHES_AWAITED_MOST, AWAITED_NS,
				      time_ns, &old))
			profile_writer_loss(launches->writer, LOSS_GPU_NO_WORK, misses_work(&old));
		if (!table_take_due(&launches->recent, LAUNCHES_RECENT_MOST, RECENT_NS, time_ns,
				    &old))
			break;
		if (is_awaited(launches, &old))
			table_add(launches, &launches->awaited, old);
	}
}

void launches_add_stack(struct launches *launches, uint64_t time_ns, uint32_t correlation,
			uint32_t thread, uint32_t stack)
{
	launches_expire(launches, time_ns);
	table_add(launches, &launches->stacks,
		  (struct known_launch){ time_ns, correlation, .stack = stack, .thread = thread });
}

void launches_add(struct launches *launches, uint64_t time_ns, struct profile_launch launch,
		  uint8_t flags)
{
	const struct known_launch *probed =
		flags & BATCH_STACK_TAKEN ? table_find(&launches->stacks, launch.correlation)
					  : NULL;
	struct known_launch known = { time_ns, launch.correlation, .flags = flags };

	if (probed) {
		launch.stack = probed->stack;
		launch.thread = probed->thread;
		hash_map_remove(&launches->stacks.numbers, launch.correlation);
	}
	known.id = profile_writer_launch(launches->writer, &launch);
	known.thread = launch.thread;
	known.stack = launch.stack;
	known.start_ns = launch.start_ns;
	known.duration_ns = launch.end_ns ? MIN(launch.end_ns - launch.start_ns, UINT32_MAX) : 0;
	known.launch_class = launch.launch_class;
	known.ranges = launch.ranges;
	known.probability = (float)launch.probability;
	launches_expire(launches, time_ns);
	table_add(launches, &launches->recent, known);
}

void launches_add_alias(struct launches *launches, uint64_t time_ns, uint32_t alias,
			uint32_t correlation)
{
	if (alias == correlation)
		return;
	launches_expire(launches, time_ns);
	table_add(
		launches, &launches->recent,
		(struct known_launch){ time_ns, alias, .alias_of = correlation, .is_alias = true });
}

static struct known_launch *find(const struct launches *launches, uint32_t correlation)
{
	if (!correlation)
		return NULL;
	return table_find(&launches->recent, correlation)
		       ?: table_find(&launches->awaited, correlation);
}

static uint32_t write_again(const struct launches *launches, const struct known_launch *known)
{
	return profile_writer_launch(
		launches->writer,
		&(struct profile_launch){ known->start_ns, known->start_ns + known->duration_ns,
					  known->thread, known->correlation, known->launch_class,
					  known->stack, known->ranges, known->probability });
}

bool launches_match(struct launches *launches, uint32_t correlation,
		    struct profile_operation *operation)
{
	struct known_launch *launch = find(launches, correlation);

	if (launch && launch->is_alias)
		launch = find(launches, launch->alias_of);
	if (!launch || launch->is_alias)
		return false;
	launch->has_work = true;
	launch->id = launch->id ?: write_again(launches, launch);
	operation->launch = launch->id;
	operation->thread = launch->thread;
	return true;
}

bool launches_match_stack(struct launches *launches, uint64_t time_ns, uint32_t correlation,
			  struct profile_operation *operation)
{
	const struct known_launch *probed = table_find(&launches->stacks, correlation);

	if (!probed || !correlation)
		return false;

	/* With a probability of 1 it keeps its own time, and takes no share of others'. */
	struct profile_launch launch = { .start_ns = probed->time_ns,
					 .correlation = correlation,
					 .probability = 1 };

	launches_add(launches, time_ns, launch, BATCH_STACK_TAKEN);
	return launches_match(launches, correlation, operation);
}

static void carry_table(struct profile_writer *writer, struct profile_writer *earlier,
			uint32_t sibling, const struct queue *queue)
{
	for (uint64_t number = queue->first; number < queue->end; number++) {
		struct known_launch *launch = queue_at(queue, number);

		if (launch->is_alias)
			continue;
		launch->id = 0;
		launch->thread =
			profile_writer_carry_thread(writer, earlier, launch->thread, sibling);
		launch->stack = profile_writer_carry_stack(writer, earlier, launch->stack);
		launch->ranges = profile_writer_carry_stack(writer, earlier, launch->ranges);
	}
}

void launches_carry(struct launches *launches, struct profile_writer *earlier, uint32_t sibling)
{
	carry_table(launches->writer, earlier, sibling, &launches->stacks.queue);
	carry_table(launches->writer, earlier, sibling, &launches->recent.queue);
	carry_table(launches->writer, earlier, sibling, &launches->awaited.queue);
}

static uint64_t count_workless(const struct queue *queue, uint64_t time_ns)
{
	uint64_t count = 0;

	for (uint64_t number = queue->first; number < queue->end; number++) {
		const struct known_launch *launch = queue_at(queue, number);

		count += launch->time_ns <= time_ns && misses_work(launch);
	}
	return count;
}

void launches_count_workless(const struct launches *launches, uint64_t time_ns)
{
	profile_writer_loss(launches->writer, LOSS_GPU_NO_WORK,
			    count_workless(&launches->recent.queue, time_ns) +
				    count_workless(&launches->awaited.queue, time_ns));
}
