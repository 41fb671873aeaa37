#include "gpu/verdict.h"

#include "base/common.h"
#include "gpu/causes.h"

/* A straggler spends this much less of its time in communication than the typical rank. */
#define WAITING_SHARE 0.05
#define WAITING_RATIO 0.75

/* Sums one device's spans, or one rank's on one device, in order of their starts. */
struct meter {
	uint64_t busy_until_ns, computing_until_ns;
	uint64_t stretch; /* of unbroken recording of one device, in which those were reached */
	uint64_t busy_ns, compute_ns, idle_ns;
	bool communicates;
	bool is_kept; /* by the filters */
};

static uint64_t within_range(const struct profile *profile, uint64_t start_ns, uint64_t end_ns)
{
	start_ns = MAX(start_ns, profile->from_ns);
	end_ns = MIN(end_ns, profile->to_ns);
	return end_ns > start_ns ? end_ns - start_ns : 0;
}

static void measure(const struct profile *profile, struct meter *meter,
		    const struct idle_span *span, uint64_t stretch)
{
	if (meter->stretch != stretch)
		meter->busy_until_ns = meter->computing_until_ns = span->start_ns;
	meter->stretch = stretch;
	meter->idle_ns += within_range(profile, meter->busy_until_ns, span->start_ns);
	meter->busy_ns +=
		within_range(profile, MAX(meter->busy_until_ns, span->start_ns), span->end_ns);
	meter->busy_until_ns = MAX(meter->busy_until_ns, span->end_ns);
	if (span->is_communication) {
		meter->communicates |= within_range(profile, span->start_ns, span->end_ns) > 0;
		return;
	}
	meter->compute_ns +=
		within_range(profile, MAX(meter->computing_until_ns, span->start_ns), span->end_ns);
	meter->computing_until_ns = MAX(meter->computing_until_ns, span->end_ns);
}

static struct time_budget budget_of(const struct meter *meter)
{
	return (struct time_budget){ meter->compute_ns, meter->busy_ns - meter->compute_ns,
				     meter->idle_ns };
}

struct meters {
	struct meter *devices;
	struct meter *ranks; /* 0 is for processes that have none */
	uint32_t *rank_of;   /* by thread */
	struct interner rank_names;
};

static bool number_ranks(const struct profile *profile, struct meters *meters)
{
	for (size_t id = 1; id < profile->threads.count; id++) {
		const char *rank = profile_process_of(profile, id)->process.rank;

		if (rank)
			meters->rank_of[id] = interner_add(&meters->rank_names, (const void *)&rank,
							   sizeof(rank), NULL);
		if (rank && !meters->rank_of[id])
			return false;
	}
	return true;
}

static void keep(struct meters *meters, uint32_t device, uint32_t thread)
{
	meters->devices[device].is_kept = meters->ranks[meters->rank_of[thread]].is_kept = true;
}

static void measure_all(const struct profile *profile, const struct idle *idle,
			struct meters *meters)
{
	uint64_t stretch = 0;

	for (size_t i = 0; i < idle->spans.count; i++) {
		const struct idle_span *span = &idle->spans.items[i];

		stretch += !i || span->follows_hole || span->device != span[-1].device;
		measure(profile, &meters->devices[span->device], span, stretch);
		measure(profile, &meters->ranks[meters->rank_of[span->thread]], span, stretch);
	}
	for (size_t i = 0; i < profile->operations.count; i++)
		keep(meters, profile->operations.items[i].operation.device,
		     profile->operations.items[i].operation.thread);
	for (size_t i = 0; i < profile->weighted.count; i++)
		if (profile->weighted.items[i].metric == profile->idle_metric)
			keep(meters, profile->weighted.items[i].device,
			     profile->weighted.items[i].thread);
}

static bool list_devices(const struct profile *profile, const struct meters *meters,
			 struct verdict *verdict)
{
	for (size_t id = 0; id < profile->devices.count; id++) {
		struct verdict_device device = { &profile->devices.items[id],
						 budget_of(&meters->devices[id]) };

		if (!meters->devices[id].is_kept)
			continue;
		verdict->time.compute_ns += device.time.compute_ns;
		verdict->time.communication_ns += device.time.communication_ns;
		verdict->time.idle_ns += device.time.idle_ns;
		if (!array_push(&verdict->devices, device))
			return false;
	}
	return true;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct verdict_rank *a = left, *b = right;

	return strverscmp(a->name, b->name);
}

static bool list_ranks(const struct meters *meters, struct verdict *verdict)
{
	for (size_t id = 1; id <= meters->rank_names.entries.count; id++) {
		struct verdict_rank rank = { .time = budget_of(&meters->ranks[id]),
					     .communicates = meters->ranks[id].communicates };

		memcpy((void *)&rank.name, interner_get(&meters->rank_names, id),
		       sizeof(rank.name));
		if (meters->ranks[id].is_kept && budget_total_ns(rank.time) &&
		    !array_push(&verdict->ranks, rank))
			return false;
	}
	if (verdict->ranks.count < 2)
		verdict->ranks.count = 0;
	else
		qsort(verdict->ranks.items, verdict->ranks.count, sizeof(*verdict->ranks.items),
		      compare_ranks);
	return true;
}

static double waiting_share(struct time_budget time)
{
	return (double)time.communication_ns / budget_total_ns(time);
}

static int compare_waiting(const void *left, const void *right)
{
	double a = waiting_share(*(const struct time_budget *)left);
	double b = waiting_share(*(const struct time_budget *)right);

	return (a > b) - (a < b);
}

/*
 * A collective's kernel runs until the last rank has joined it. So the rank that is waited for is
 * the one that communicates least. Shares are compared, as recordings differ in length.
 */
static bool find_stragglers(struct verdict *verdict)
{
	AUTO_FREE struct time_budget *times = calloc(verdict->ranks.count + 1, sizeof(*times));
	size_t count = 0;
	double usual;

	if (!times)
		return false;
	for (size_t i = 0; i < verdict->ranks.count; i++)
		if (verdict->ranks.items[i].communicates)
			times[count++] = verdict->ranks.items[i].time;
	if (count < 2)
		return true;
	qsort(times, count, sizeof(*times), compare_waiting);
	verdict->typical = times[count / 2];
	usual = waiting_share(verdict->typical);
	for (size_t i = 0; i < verdict->ranks.count; i++) {
		struct verdict_rank *rank = &verdict->ranks.items[i];
		double share = waiting_share(rank->time);

		rank->is_straggler = rank->communicates && share <= usual - WAITING_SHARE &&
				     share <= usual * WAITING_RATIO;
	}
	return true;
}

int verdict_reach(const struct profile *profile, const struct idle *idle, struct verdict *verdict,
		  struct error *error)
{
	AUTO_FREE struct meter *devices = NULL;
	AUTO_FREE struct meter *ranks = NULL;
	AUTO_FREE uint32_t *rank_of = NULL;
	struct meters meters = { 0 };
	bool done;

	*verdict = (struct verdict){ .idle = idle };
	if (!idle->is_known)
		return 0;
	meters.devices = devices = calloc(profile->devices.count, sizeof(*devices));
	meters.ranks = ranks = calloc(profile->processes.count + 1, sizeof(*ranks));
	meters.rank_of = rank_of = calloc(profile->threads.count, sizeof(*rank_of));
	done = devices && ranks && rank_of && number_ranks(profile, &meters);
	if (done)
		measure_all(profile, idle, &meters);
	done = done && list_devices(profile, &meters, verdict) && list_ranks(&meters, verdict) &&
	       find_stragglers(verdict) && causes_find(profile, verdict);
	interner_clear(&meters.rank_names);
	return done ? 0 : error_no_memory(error);
}

void verdict_clear(struct verdict *verdict)
{
	for (size_t i = 0; i < verdict->cause_count; i++)
		free(verdict->causes[i].frames.items);
	interner_clear(&verdict->names);
	free(verdict->devices.items);
	free(verdict->ranks.items);
	*verdict = (struct verdict){ 0 };
}
