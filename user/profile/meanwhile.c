#include "profile/meanwhile.h"

bool meanwhile_note(struct meanwhile *meanwhile, const struct profile *profile, uint32_t metric)
{
	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);)
		if (walk.event.time_ns && !array_push(&meanwhile->events, walk.event))
			return false;
	return true;
}

uint64_t meanwhile_weigh(const struct meanwhile *meanwhile, const struct profile *profile,
			 uint32_t metric)
{
	AUTO_FREE bool *threads = calloc(profile->threads.count, sizeof(*threads));
	uint64_t first_ns = UINT64_MAX, last_ns = 0, weight = 0;

	if (!threads || !meanwhile->events.count)
		return 0;
	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);) {
		first_ns = MIN(first_ns, walk.event.time_ns);
		last_ns = MAX(last_ns, walk.event.time_ns);
		threads[walk.event.thread] = true;
	}
	for (size_t i = 0; i < meanwhile->events.count; i++) {
		const struct metric_event *event = &meanwhile->events.items[i];

		if (threads[event->thread] && event->time_ns >= first_ns &&
		    event->time_ns <= last_ns)
			weight += event->weight;
	}
	return weight;
}

void meanwhile_clear(struct meanwhile *meanwhile)
{
	free(meanwhile->events.items);
}
