#include "gpu/activity.h"

#include "base/clock.h"
#include "profile/metric.h"

/* A sighting_list holds each row as its index times TABLES, plus one of these. */
enum table {
	IN_SAMPLES,
	IN_WAITS,
	IN_WEIGHTED,
	TABLES = 4
};

/* A rename, or the agent's next file, starts another row but not another thread. */
static uint32_t identify(const struct profile *profile, struct interner *keys, uint32_t thread)
{
	const struct sourced_process *row = profile_process_of(profile, thread);
	const uint64_t key[] = {
		(uintptr_t)row->process.host,
		(uintptr_t)row->process.rank,
		(uint64_t)row->process.pid << 32 | profile->threads.items[thread].tid,
		profile->sources.items[row->source].rate_hz ? UINT64_MAX : row->source,
	};

	return interner_add(keys, key, sizeof(key), NULL);
}

static bool place_threads(struct activities *activities, const struct profile *profile)
{
	size_t count = profile->threads.count;
	AUTO_FREE uint32_t *identities = calloc(count, sizeof(*identities));
	AUTO_FREE uint32_t *places = calloc(count + 1, sizeof(*places));
	struct interner keys = { 0 };
	bool done = identities && places;

	for (size_t id = 0; done && id < count; id++)
		done = (identities[id] = identify(profile, &keys, id)) != 0;
	interner_clear(&keys);
	for (size_t id = 1; done && id < profile->launches.count; id++) {
		const struct profile_launch *launch = &profile->launches.items[id];
		uint32_t *place = &places[identities[launch->thread]];

		if (*place) {
			struct activity *activity = &activities->threads.items[*place - 1];

			activity->first_ns = MIN(activity->first_ns, launch->start_ns);
		} else {
			done = array_push(&activities->threads,
					  (struct activity){ .first_ns = launch->start_ns });
			*place = activities->threads.count;
		}
	}
	for (size_t id = 0; done && id < count; id++)
		activities->places[id] = places[identities[id]];
	return done;
}

static uint64_t period_of(const struct profile *profile, uint32_t thread)
{
	uint32_t source = profile_process_of(profile, thread)->source;
	uint32_t rate_hz = profile->sources.items[source].rate_hz;

	return rate_hz ? MAX(NS_PER_SECOND / rate_hz, 1) : 0;
}

static bool describe_threads(struct activities *activities, const struct profile *profile)
{
	AUTO_FREE bool *has_waits = calloc(profile->sources.count, sizeof(*has_waits));

	if (!has_waits)
		return false;
	for (size_t i = 0; i < profile->waits.count; i++)
		has_waits[profile_process_of(profile, profile->waits.items[i].thread)->source] =
			true;
	for (size_t id = 0; id < profile->threads.count; id++) {
		struct activity *activity;

		if (!activities->places[id])
			continue;
		activity = &activities->threads.items[activities->places[id] - 1];
		activity->period_ns = MAX(activity->period_ns, period_of(profile, id));
		activity->has_waits |= has_waits[profile_process_of(profile, id)->source];
	}
	return true;
}

static inline struct sighting read_row(const struct profile *profile, uint64_t row)
{
	const struct profile_sample *sample;
	const struct profile_wait *wait;
	const struct weighted_sample *span;

	switch (row % TABLES) {
	case IN_SAMPLES:
		sample = &profile->samples.items[row / TABLES];
		return (struct sighting){ sample->time_ns, sample->time_ns + 1,
					  period_of(profile, sample->thread), sample->stack };
	case IN_WAITS:
		wait = &profile->waits.items[row / TABLES];
		return (struct sighting){ wait->start_ns, wait->start_ns + wait->duration_ns,
					  wait->weight_ns, wait->stack };
	default:
		span = &profile->weighted.items[row / TABLES];
		return (struct sighting){ span->time_ns, span->time_ns + span->weight, span->weight,
					  span->stack };
	}
}

struct sighting sighting_at(const struct profile *profile, const sighting_list *list, size_t index)
{
	return read_row(profile, list->items[index]);
}

static bool add(struct activities *activities, const struct profile *profile, uint32_t thread,
		bool measured, uint64_t row)
{
	struct sighting sighting = read_row(profile, row);
	struct activity *activity;

	if (!activities->places[thread] || sighting.end_ns <= sighting.start_ns)
		return true;
	activity = &activities->threads.items[activities->places[thread] - 1];
	activity->first_ns = MIN(activity->first_ns, sighting.start_ns);
	return array_push(measured ? &activity->measured : &activity->sampled, row);
}

static bool add_sightings(struct activities *activities, const struct profile *profile)
{
	bool done = true;

	for (size_t i = 0; done && i < profile->samples.count; i++)
		done = add(activities, profile, profile->samples.items[i].thread, false,
			   i * TABLES + IN_SAMPLES);
	for (size_t i = 0; done && i < profile->waits.count; i++) {
		const struct profile_wait *wait = &profile->waits.items[i];

		done = add(activities, profile, wait->thread, wait->weight_ns <= wait->duration_ns,
			   i * TABLES + IN_WAITS);
	}
	for (size_t i = 0; done && i < profile->weighted.count; i++) {
		const struct weighted_sample *span = &profile->weighted.items[i];

		if (metric_is_host_time(profile, span->metric))
			done = add(activities, profile, span->thread, true,
				   i * TABLES + IN_WEIGHTED);
	}
	return done;
}

static int compare_rows(const void *left, const void *right, void *profile)
{
	uint64_t a = read_row(profile, *(const uint64_t *)left).start_ns;
	uint64_t b = read_row(profile, *(const uint64_t *)right).start_ns;

	return (a > b) - (a < b);
}

static void sort(const struct profile *profile, sighting_list *list)
{
	for (size_t i = 1; i < list->count; i++) {
		if (compare_rows(&list->items[i], &list->items[i - 1], (void *)profile) < 0) {
			qsort_r(list->items, list->count, sizeof(*list->items), compare_rows,
				(void *)profile);
			return;
		}
	}
}

bool activities_init(struct activities *activities, const struct profile *profile)
{
	*activities = (struct activities){ 0 };
	activities->places = calloc(profile->threads.count, sizeof(*activities->places));
	if (!activities->places || !place_threads(activities, profile) ||
	    !describe_threads(activities, profile) || !add_sightings(activities, profile))
		return false;
	for (size_t i = 0; i < activities->threads.count; i++) {
		struct activity *activity = &activities->threads.items[i];

		sort(profile, &activity->measured);
		sort(profile, &activity->sampled);
	}
	return true;
}

void activities_clear(struct activities *activities)
{
	for (size_t i = 0; i < activities->threads.count; i++) {
		free(activities->threads.items[i].measured.items);
		free(activities->threads.items[i].sampled.items);
	}
	free(activities->threads.items);
	free(activities->places);
}

size_t sightings_find(const struct profile *profile, const sighting_list *list, uint64_t time_ns,
		      size_t hint)
{
	size_t low = 0, high = list->count;

	if (hint <= high && (!hint || sighting_at(profile, list, hint - 1).end_ns <= time_ns)) {
		low = hint;
		if (hint + 4 < high && sighting_at(profile, list, hint + 4).end_ns > time_ns)
			high = hint + 4;
	}
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sighting_at(profile, list, middle).end_ns > time_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}
