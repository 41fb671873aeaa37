#include "profile/containers.h"

#include "base/clock.h"
#include "profile/metric.h"

enum {
	SURE_ID_LENGTH = 6
};

bool containers_are_telling(const struct profile *profile)
{
	return profile->containers.count > 2 ||
	       (profile->containers.count == 2 && !*profile->containers.items[1].unit);
}

/* "db" may be the name of one that did not run then. */
static bool tell_guess(struct profile *profile, const char *text, const struct container *taken)
{
	char note[sizeof(struct container_title) + 128];

	if (strlen(text) >= SURE_ID_LENGTH)
		return true;
	snprintf(note, sizeof(note),
		 "No container is called \"%s\", so %s was taken, whose ID starts with that.", text,
		 container_title(taken).text);
	return profile_add_note(profile, profile_text(profile, note, strlen(note)));
}

int containers_select(struct profile *profile, const char *text, bool *chosen, struct error *error)
{
	const struct container *all = profile->containers.items;
	size_t first = 0, second = 0;
	bool named = false;

	for (size_t id = 1; id < profile->containers.count; id++) {
		if (container_is_named(&all[id], text))
			named = chosen[id] = true;
		else if (container_has_id_prefix(&all[id], text))
			*(first ? &second : &first) = id;
	}
	if (!named && second)
		return error_set(error, -ENOTUNIQ,
				 "\"%.64s\" starts the IDs of several containers, such as:\n"
				 "  %.64s  %.60s\n  %.64s  %.60s",
				 text, all[first].id, container_title(&all[first]).text,
				 all[second].id, container_title(&all[second]).text);
	if (named || !first)
		return 0;
	chosen[first] = true;
	return tell_guess(profile, text, &all[first]) ? 0 : error_no_memory(error);
}

static struct container_usage *usage_of(const struct profile *profile, struct container_usage *all,
					uint32_t thread)
{
	struct container_usage *usage = &all[profile->threads.items[thread].container];

	usage->container = profile_container_of(profile, thread);
	return usage;
}

static int compare_usage(const void *left, const void *right)
{
	const struct container_usage *a = left, *b = right;

	if (a->weight != b->weight)
		return a->weight < b->weight ? 1 : -1;
	return a->container < b->container ? -1 : 1;
}

struct container_usage *containers_sum(const struct profile *profile, uint32_t metric,
				       size_t *count)
{
	struct container_usage *all = calloc(profile->containers.count, sizeof(*all));

	if (!all)
		return NULL;
	for (size_t i = 0; i < profile->samples.count; i++) {
		uint32_t thread = profile->samples.items[i].thread;
		uint32_t source = profile_process_of(profile, thread)->source;
		struct container_usage *usage = usage_of(profile, all, thread);

		usage->samples++;
		usage->cpu_ns += NS_PER_SECOND / (profile->sources.items[source].rate_hz ?: 1);
	}
	for (struct metric_walk walk = metric_walk(profile, METRIC_WAIT); metric_next(&walk);)
		usage_of(profile, all, walk.event.thread)->wait_ns += walk.event.weight;
	for (struct metric_walk walk = metric_walk(profile, METRIC_GPU); metric_next(&walk);)
		usage_of(profile, all, walk.event.thread)->gpu_ns += walk.event.weight;
	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);)
		usage_of(profile, all, walk.event.thread)->weight += walk.event.weight;
	*count = 0;
	for (size_t id = 0; id < profile->containers.count; id++)
		if (all[id].container)
			all[(*count)++] = all[id];
	qsort(all, *count, sizeof(*all), compare_usage);
	return all;
}
