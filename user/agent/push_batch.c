#include "agent/push_batch.h"

#include <ctype.h>

struct summed_stack {
	struct push_stack stack;
	uint32_t group; /* an index */
};

struct builder {
	struct push_batch *batch;
	struct interner group_keys, stack_keys;
	struct hash_map roots; /* frames, by the address of a process's name */
	ARRAY(struct summed_stack) sums;
};

/* These return an ID from 1, or 0 if memory runs out. */
static uint32_t find_group(struct builder *builder, enum metric metric, uint32_t thread)
{
	const struct profile *profile = builder->batch->profile;
	const uint64_t key[] = { metric, profile->threads.items[thread].container,
				 (uintptr_t)profile_process_of(profile, thread)->process.rank };
	struct push_group group = { .metric = metric, .thread = thread };
	bool added = false;
	uint32_t id = interner_add(&builder->group_keys, key, sizeof(key), &added);

	return !added || array_push(&builder->batch->groups, group) ? id : 0;
}

/* As a label, the name would make a series for every program that ever ran. */
static uint32_t find_root(struct builder *builder, uint32_t thread)
{
	struct profile *profile = builder->batch->profile;
	struct profile_frame frame = { .kind = FRAME_MARK,
				       .name = profile->threads.items[thread].process_name };
	uint32_t id = hash_map_get(&builder->roots, (uintptr_t)frame.name);

	if (id)
		return id;
	id = profile->frames.count;
	return array_push(&profile->frames, frame) &&
			       hash_map_put(&builder->roots, (uintptr_t)frame.name, id)
		       ? id
		       : 0;
}

static bool add_event(struct builder *builder, enum metric metric, const struct metric_event *event)
{
	const struct profile_operation *work =
		event->operation ? &event->operation->operation : NULL;
	uint32_t group = find_group(builder, metric, event->thread);
	uint32_t root = find_root(builder, event->thread);
	const uint32_t key[] = { group, root, event->stack, work ? work->frame : 0,
				 work ? builder->batch->profile->launches.items[work->launch].ranges
				      : 0 };
	bool added = false;
	uint32_t id = interner_add(&builder->stack_keys, key, sizeof(key), &added);

	if (!group || !root || !id)
		return false;
	if (added) {
		builder->batch->groups.items[group - 1].count++;
		return array_push(&builder->sums,
				  (struct summed_stack){ { *event, root, 1 }, group - 1 });
	}
	builder->sums.items[id - 1].stack.event.weight += event->weight;
	builder->sums.items[id - 1].stack.count++;
	return true;
}

static bool arrange(struct builder *builder)
{
	struct push_batch *batch = builder->batch;

	batch->stacks = malloc((builder->sums.count + 1) * sizeof(*batch->stacks));
	if (!batch->stacks)
		return false;
	for (size_t i = 0; i < batch->groups.count; i++) {
		batch->groups.items[i].first = batch->stack_count;
		batch->stack_count += batch->groups.items[i].count;
		batch->groups.items[i].count = 0;
	}
	for (size_t i = 0; i < builder->sums.count; i++) {
		struct push_group *group = &batch->groups.items[builder->sums.items[i].group];

		batch->stacks[group->first + group->count++] = builder->sums.items[i].stack;
	}
	return true;
}

bool push_batch_build(struct profile *profile, struct push_batch *batch)
{
	struct builder builder = { .batch = batch };
	bool done = true;

	*batch = (struct push_batch){ .profile = profile };
	for (int metric = 0; metric < SLICE_METRICS; metric++)
		for (struct metric_walk walk = metric_walk(profile, metric);
		     done && metric_next(&walk);)
			done = add_event(&builder, metric, &walk.event);
	done = done && arrange(&builder);
	interner_clear(&builder.group_keys);
	interner_clear(&builder.stack_keys);
	hash_map_clear(&builder.roots);
	free(builder.sums.items);
	return done;
}

void push_batch_clear(struct push_batch *batch)
{
	free(batch->groups.items);
	free(batch->stacks);
}

/* The first value of a name stands. Names that begin with __ are the server's. */
static void add_label(struct push_part *part, struct push_label_texts *texts, const char *key,
		      const char *value)
{
	size_t at = part->label_count, size = 0;
	char *name;

	if (at == PUSH_LABEL_LIMIT || !*key || !*value)
		return;
	name = texts->names[at];
	if (isdigit((unsigned char)*key))
		name[size++] = '_';
	for (; *key && size < SERIES_VALUE_SIZE - 1; key++)
		name[size++] = *key > 0 && isalnum((unsigned char)*key) ? *key : '_';
	name[size] = '\0';
	for (size_t i = 0; i < at; i++)
		if (strcmp(part->labels[i].key, name) == 0)
			return;
	series_copy_value(texts->values[at], value);
	if (!starts_with(name, "__"))
		part->labels[part->label_count++] =
			(struct profile_label){ name, texts->values[at] };
}

static const char *given_label(const struct profile *profile, const char *key, const char *fallback)
{
	for (size_t i = 0; i < profile->labels.count; i++)
		if (strcmp(profile->labels.items[i].key, key) == 0 &&
		    *profile->labels.items[i].value)
			return profile->labels.items[i].value;
	return fallback;
}

/* What replicas on many hosts have in common. */
static void add_service(struct push_part *part, const struct series *series,
			struct push_label_texts *texts)
{
	const char *const *values = series->values;
	char name[2 * SERIES_VALUE_SIZE];

	if (*values[SERIES_CONTAINER])
		snprintf(name, sizeof(name), "%s%s%s", values[SERIES_NAMESPACE],
			 *values[SERIES_NAMESPACE] ? "/" : "", values[SERIES_CONTAINER]);
	else
		series_copy_value(name, *values[SERIES_JOB]    ? "slurm"
					: *values[SERIES_UNIT] ? values[SERIES_UNIT]
							       : "host");
	add_label(part, texts, "service_name", given_label(part->profile, "service_name", name));
}

void push_batch_label(struct push_part *part, const struct series *series,
		      struct push_label_texts *texts)
{
	const struct profile *profile = part->profile;

	part->label_count = 0;
	add_service(part, series, texts);
	add_label(part, texts, "host",
		  given_label(profile, "host", profile->sources.items[0].host));
	for (int i = 0; i < SERIES_LABELS; i++)
		add_label(part, texts, series_label_name(i), series->values[i]);
	for (size_t i = 0; i < profile->labels.count; i++)
		add_label(part, texts, profile->labels.items[i].key,
			  profile->labels.items[i].value);
}
