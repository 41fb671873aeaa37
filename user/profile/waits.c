#include "profile/waits.h"

#include "base/common.h"
#include "profile/metric.h"

enum {
	ACTIVE_PARTS = 100
};

static const char *const words[WAIT_STATES][2] = {
	[WAIT_BLOCKED] = { "blocked", "[blocked]" },
	[WAIT_UNINTERRUPTIBLE] = { "uninterruptible", "[uninterruptible]" },
	[WAIT_RUNNABLE] = { "runnable", "[runnable]" },
	[WAIT_THROTTLED] = { "throttled", "[throttled]" },
	[WAIT_STOPPED] = { "stopped", "[stopped]" },
};

const char *wait_state_name(enum wait_state state)
{
	return words[state][0];
}

const char *wait_state_mark(enum wait_state state)
{
	return words[state][1];
}

bool waits_sum(const struct profile *profile, struct wait_totals *totals, bool *seen)
{
	AUTO_FREE bool *cut = profile->waits.count ? profile_find_cut_stacks(profile) : NULL;
	AUTO_FREE bool *active = cut ? waits_find_active(profile) : NULL;

	totals->count = profile->waits.count;
	for (size_t i = 0; active && i < profile->waits.count; i++) {
		const struct profile_wait *wait = &profile->waits.items[i];

		totals->total_ns += wait->weight_ns;
		totals->state_ns[wait->state] += wait->weight_ns;
		totals->whole_ns += cut[wait->stack] ? 0 : wait->weight_ns;
		totals->estimated_ns += wait->weight_ns - MIN(wait->weight_ns, wait->duration_ns);
		totals->idle_ns += active[wait->thread] ? 0 : wait->weight_ns;
		seen[wait->thread] = true;
	}
	return active || !profile->waits.count;
}

/* A rename, an exec or the agent's next file starts another row, but not another process. */
static uint64_t process_key(const struct profile *profile, uint32_t thread)
{
	const struct profile_process *process = &profile_process_of(profile, thread)->process;

	return hash_mix((uintptr_t)process->host, process->pid);
}

static uint64_t thread_key(const struct profile *profile, uint32_t thread)
{
	return hash_mix(process_key(profile, thread), profile->threads.items[thread].tid);
}

static bool count_work(const struct profile *profile, struct hash_map *threads,
		       struct hash_map *busiest)
{
	AUTO_FREE uint64_t *counts = calloc(profile->threads.count, sizeof(*counts));
	bool done = counts;

	for (size_t i = 0; done && i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];

		counts[sample->thread] +=
			sample->time_ns >= profile->from_ns && sample->time_ns < profile->to_ns;
	}
	for (size_t i = 0; done && i < profile->weighted.count; i++)
		counts[profile->weighted.items[i].thread]++;
	for (uint32_t id = 0; done && id < profile->threads.count; id++) {
		uint64_t process = process_key(profile, id), thread = thread_key(profile, id);
		uint64_t count = counts[id] + hash_map_get(threads, thread);

		done = !count ||
		       (hash_map_put(threads, thread, count) &&
			hash_map_put(busiest, process, MAX(count, hash_map_get(busiest, process))));
	}
	return done;
}

bool *waits_find_active(const struct profile *profile)
{
	struct hash_map threads = { 0 }, busiest = { 0 };
	bool *active = count_work(profile, &threads, &busiest)
			       ? calloc(profile->threads.count, sizeof(*active))
			       : NULL;

	/* A thread that gave a device work is active, however little CPU time that took. */
	for (size_t i = 0; active && i < profile->operations.count; i++)
		active[profile->operations.items[i].operation.thread] = true;
	for (uint32_t id = 0; active && id < profile->threads.count; id++) {
		uint64_t count = hash_map_get(&threads, thread_key(profile, id));

		active[id] |= count && count * ACTIVE_PARTS >=
					       hash_map_get(&busiest, process_key(profile, id));
	}
	hash_map_clear(&threads);
	hash_map_clear(&busiest);
	return active;
}

/* False if nothing is left. */
static bool clip(struct profile_wait *wait, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t start_ns = MAX(wait->start_ns, from_ns);
	uint64_t end_ns = MIN(wait->start_ns + wait->duration_ns, to_ns);

	if (start_ns >= end_ns)
		return false;
	wait->weight_ns =
		(unsigned __int128)wait->weight_ns * (end_ns - start_ns) / wait->duration_ns;
	wait->start_ns = start_ns;
	wait->duration_ns = end_ns - start_ns;
	return true;
}

void waits_filter(struct profile *profile, const bool *threads, const uint8_t *stacks,
		  uint8_t wanted)
{
	size_t kept = 0;

	for (size_t i = 0; i < profile->waits.count; i++) {
		struct profile_wait wait = profile->waits.items[i];

		profile->removed_wait_ns += wait.weight_ns;
		if (threads[wait.thread] && stacks[wait.stack] == wanted &&
		    clip(&wait, profile->from_ns, profile->to_ns)) {
			profile->removed_wait_ns -= wait.weight_ns;
			profile->waits.items[kept++] = wait;
		}
	}
	profile->waits.count = kept;
}

bool waits_hide_wakers(struct profile *profile, const bool *threads)
{
	AUTO_FREE bool *shown = calloc(profile->processes.count, sizeof(*shown));

	for (size_t id = 0; shown && id < profile->threads.count; id++)
		shown[profile->threads.items[id].process] |= threads[id];
	for (size_t i = 0; shown && i < profile->waits.count; i++) {
		struct profile_wait *wait = &profile->waits.items[i];

		if (!shown[profile->threads.items[wait->waker].process])
			wait->waker = 0;
	}
	return shown;
}

double waits_grain(const struct profile *profile, uint32_t metric)
{
	double variance = 0, sum = 0;

	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);) {
		uint64_t weight = walk.event.weight;
		uint64_t certain = walk.event.wait ? MIN(walk.event.wait->duration_ns, weight) : 0;

		variance += (double)weight * (double)(weight - certain);
		sum += (double)weight;
	}
	return sum ? variance / sum : 0;
}
