/*
 * The part of a gap that a long wait or a trace's frame covers goes to that stack. Most of the rest
 * is too brief to hold a sample, so such pieces are pooled by device, thread and rough length, and
 * a pool's exact total is dealt out to the samples that fell in it.
 */
#include "gpu/idle_blame.h"

#include "base/common.h"

#include <math.h>

#define TOTAL_LIMIT_NS (UINT64_C(1) << 62)

enum {
	/* Lengths are told apart, lest the noise of many brief gaps hide one long sleep. */
	LONG_PERIODS = 8,
	/* Samples must fall short of a pool by this many deviations to be thought incomplete. */
	DEVIATIONS = 3,
	/* How far the samples of a thread that is known to have run may be stretched. */
	STRETCH_MOST = 10,
	/* Each device looks through a thread's sightings, and a file may have many of both. */
	STEPS_PER_ROW = 64,
};

struct claim {
	uint64_t time_ns;
	double weight_ns;
	uint32_t stack;
};

struct idle_pool {
	const struct activity *activity;
	ARRAY(struct idle_gap) pieces;
	ARRAY(struct claim) claims;
	uint64_t total_ns;
	double claimed_ns, variance; /* the second is of the first, if the thread always ran */
};

static bool lost_waits(const struct profile *profile)
{
	for (size_t i = 0; i < profile->losses.count; i++)
		if (starts_with(profile->losses.items[i].name, "wait_") &&
		    strcmp(profile->losses.items[i].name, "wait_no_stack") != 0)
			return true;
	return false;
}

bool idle_blame_init(struct idle_blame *blame, struct profile *profile, struct idle *idle)
{
	static const char *const parts[IDLE_PARTS] = { "[host late]", "[in the launch call]",
						       "[queued]", "[inside a graph]",
						       "[unknown launch]" };
	static const char *const blanks[IDLE_BLANKS] = { "[off the CPU]", "[not sampled]",
							 "[no frames]", "[thread not started]" };

	*blame = (struct idle_blame){ .idle = idle, .grafter.profile = profile };
	blame->lost_waits = lost_waits(profile);
	blame->steps_left = STEPS_PER_ROW * (profile->operations.count + profile->samples.count +
					     profile->waits.count + profile->weighted.count);
	for (size_t i = 0; i < IDLE_PARTS; i++)
		idle->parts[i] = graft_mark(&blame->grafter, parts[i]);
	for (size_t i = 0; i < IDLE_BLANKS; i++)
		idle->blanks[i] = graft_mark(&blame->grafter, blanks[i]);
	return backward_init(&blame->backward, &blame->grafter) &&
	       activities_init(&blame->activities, profile) && !blame->grafter.out_of_memory;
}

void idle_blame_clear(struct idle_blame *blame)
{
	for (size_t i = 0; i < blame->pools.count; i++) {
		free(blame->pools.items[i].pieces.items);
		free(blame->pools.items[i].claims.items);
	}
	free(blame->pools.items);
	hash_map_clear(&blame->pool_places);
	activities_clear(&blame->activities);
	backward_clear(&blame->backward);
	grafter_clear(&blame->grafter);
}

void idle_blame_put(struct idle_blame *blame, struct idle_gap gap, uint32_t stack)
{
	struct profile *profile = blame->grafter.profile;
	struct profile_metric *metric = &profile->metrics.items[profile->idle_metric];
	const struct weighted_sample event = { .time_ns = gap.start_ns,
					       .weight = gap.end_ns - gap.start_ns,
					       .metric = profile->idle_metric,
					       .thread = gap.thread,
					       .stack = stack,
					       .device = gap.device };

	if (gap.end_ns <= gap.start_ns)
		return;
	if (event.weight > TOTAL_LIMIT_NS - metric->total) {
		blame->overflowed = true;
		return;
	}
	metric->total += event.weight;
	blame->out_of_memory |= !array_push(&profile->weighted, event);
}

static uint32_t late_stack(struct idle_blame *blame, uint32_t thread, uint64_t time_ns,
			   uint32_t stack)
{
	return graft_stack(&blame->grafter, blame->idle->parts[IDLE_HOST_LATE],
			   backward_place(&blame->backward, thread, time_ns, stack));
}

static void put_blank(struct idle_blame *blame, struct idle_gap gap, enum idle_blank blank)
{
	if (gap.start_ns < gap.end_ns)
		idle_blame_put(
			blame, gap,
			late_stack(blame, gap.thread, gap.start_ns, blame->idle->blanks[blank]));
}

static void add_witness(struct idle_blame *blame, uint64_t time_ns, uint32_t thread, uint32_t stack)
{
	blame->out_of_memory |= !array_push(&blame->idle->witnesses,
					    (struct idle_witness){ time_ns, thread, stack });
}

static bool take_step(struct idle_blame *blame)
{
	return blame->steps_left && blame->steps_left--;
}

static struct idle_pool *find_pool(struct idle_blame *blame, struct idle_gap piece,
				   const struct activity *activity)
{
	uint64_t length_ns = piece.end_ns - piece.start_ns, period_ns = activity->period_ns;
	uint64_t key = (uint64_t)piece.thread << 32 | piece.device << 2 |
		       ((length_ns >= period_ns) + (length_ns >= LONG_PERIODS * period_ns));
	size_t place = blame->last_place;

	if (!place || key != blame->last_key)
		place = hash_map_get(&blame->pool_places, key);
	if (!place) {
		place = blame->pools.count + 1;
		if (!array_push(&blame->pools, (struct idle_pool){ .activity = activity }) ||
		    !hash_map_put(&blame->pool_places, key, place))
			return NULL;
	}
	blame->last_key = key;
	blame->last_place = place;
	return &blame->pools.items[place - 1];
}

static bool add_claims(struct idle_blame *blame, struct idle_pool *pool, struct idle_gap piece)
{
	const sighting_list *list = &pool->activity->sampled;
	const struct profile *profile = blame->grafter.profile;

	blame->sampled_hint = sightings_find(profile, list, piece.start_ns, blame->sampled_hint);
	for (size_t i = blame->sampled_hint; i < list->count; i++) {
		const struct sighting seen = sighting_at(profile, list, i);
		uint64_t start_ns = MAX(seen.start_ns, piece.start_ns);
		uint64_t end_ns = MIN(seen.end_ns, piece.end_ns);
		struct claim claim = { start_ns, seen.weight_ns, seen.stack };

		if (seen.start_ns >= piece.end_ns || !take_step(blame))
			break;
		if (end_ns <= start_ns)
			continue;
		claim.weight_ns *= (double)(end_ns - start_ns) / (seen.end_ns - seen.start_ns);
		pool->claimed_ns += claim.weight_ns;
		if (!array_push(&pool->claims, claim))
			return false;
	}
	return true;
}

static void add_piece(struct idle_blame *blame, const struct activity *activity,
		      struct idle_gap piece)
{
	double length_ns = piece.end_ns - piece.start_ns, period_ns = activity->period_ns;
	struct idle_pool *pool;

	if (piece.end_ns <= piece.start_ns)
		return;
	/* A copy of a trace that was merged with a recording has a rate too. */
	if (!activity->period_ns ||
	    (activity->measured.count && !activity->sampled.count && !activity->has_waits)) {
		put_blank(blame, piece, IDLE_NO_FRAMES);
		return;
	}
	pool = find_pool(blame, piece, activity);
	if (!pool || !array_push(&pool->pieces, piece) || !add_claims(blame, pool, piece)) {
		blame->out_of_memory = true;
		return;
	}
	pool->total_ns += piece.end_ns - piece.start_ns;
	/* The timer is regular, so a long piece is uncertain only at its ends. Waits are drawn. */
	pool->variance +=
		period_ns * (activity->has_waits ? length_ns : MIN(length_ns, period_ns / 2));
}

/*
 * With every wait known, a thread is seen soon after it starts. Its first samples must not answer
 * for the time before that. Returns the rest of the gap.
 */
static struct idle_gap skip_to_start(struct idle_blame *blame, const struct activity *activity,
				     struct idle_gap gap)
{
	struct idle_gap before = gap;

	if (!activity->has_waits || blame->lost_waits || !activity->period_ns ||
	    activity->first_ns <= gap.start_ns + LONG_PERIODS * activity->period_ns)
		return gap;
	gap.start_ns = before.end_ns = MIN(activity->first_ns, gap.end_ns);
	put_blank(blame, before, IDLE_NOT_STARTED);
	return gap;
}

void idle_blame_host(struct idle_blame *blame, struct idle_gap gap)
{
	const struct activity *activity =
		&blame->activities.threads.items[blame->activities.places[gap.thread] - 1];
	const sighting_list *list = &activity->measured;
	const struct profile *profile = blame->grafter.profile;

	gap = skip_to_start(blame, activity, gap);
	blame->measured_hint = sightings_find(profile, list, gap.start_ns, blame->measured_hint);
	for (size_t i = blame->measured_hint; i < list->count; i++) {
		const struct sighting seen = sighting_at(profile, list, i);
		struct idle_gap before = gap, within = gap;
		uint32_t stack;

		if (seen.start_ns >= gap.end_ns || !take_step(blame))
			break;
		within.start_ns = before.end_ns = MAX(seen.start_ns, gap.start_ns);
		within.end_ns = MIN(seen.end_ns, gap.end_ns);
		if (within.end_ns <= within.start_ns)
			continue;
		add_piece(blame, activity, before);
		stack = late_stack(blame, gap.thread, within.start_ns, seen.stack);
		idle_blame_put(blame, within, stack);
		if (activity->has_waits)
			add_witness(blame, within.start_ns, gap.thread, stack);
		gap.start_ns = within.end_ns;
	}
	add_piece(blame, activity, gap);
}

struct dealer {
	const struct idle_pool *pool;
	uint64_t shared_ns, blank_ns; /* for the claims in all; and left for no stack */
	enum idle_blank blank;

	size_t next; /* claim */
	double reached_ns;
	uint64_t promised_ns;
	uint64_t owed_ns; /* to `stack`, the last claim's */
	uint32_t stack;
};

/* Shares are differences of a running sum, so that rounding loses nothing. */
static void take_claim(struct idle_blame *blame, struct dealer *dealer, struct idle_gap piece)
{
	const struct idle_pool *pool = dealer->pool;
	const struct claim *claim = &pool->claims.items[dealer->next++];
	uint64_t sum_ns = dealer->shared_ns;

	dealer->reached_ns += claim->weight_ns;
	if (sum_ns && dealer->next < pool->claims.count)
		sum_ns = MIN(sum_ns, (uint64_t)(dealer->reached_ns / pool->claimed_ns * sum_ns));
	dealer->owed_ns = sum_ns - dealer->promised_ns;
	dealer->promised_ns = sum_ns;
	dealer->stack = late_stack(blame, piece.thread, claim->time_ns, claim->stack);
	add_witness(blame, piece.start_ns, piece.thread, dealer->stack);
}

/* Claims are paid in order, each as near to its own time as it can be. */
static void deal_piece(struct idle_blame *blame, struct dealer *dealer, struct idle_gap piece)
{
	const struct idle_pool *pool = dealer->pool;

	while (piece.start_ns < piece.end_ns) {
		bool has_claim = dealer->next < pool->claims.count;
		uint64_t *source_ns = dealer->owed_ns ? &dealer->owed_ns : &dealer->blank_ns;
		struct idle_gap part = piece;

		if (!dealer->owed_ns && has_claim &&
		    (!dealer->blank_ns ||
		     pool->claims.items[dealer->next].time_ns < piece.end_ns)) {
			take_claim(blame, dealer, piece);
			continue;
		}
		part.end_ns = piece.start_ns + MIN(*source_ns, piece.end_ns - piece.start_ns);
		if (dealer->owed_ns)
			idle_blame_put(blame, part, dealer->stack);
		else
			put_blank(blame, part, dealer->blank);
		*source_ns -= part.end_ns - part.start_ns;
		piece.start_ns = part.end_ns;
	}
}

static bool falls_short(const struct idle_blame *blame, const struct idle_pool *pool)
{
	/* With every wait known, the thread ran. The timer misses time that a hypervisor steals. */
	if (pool->activity->has_waits && !blame->lost_waits && blame->steps_left &&
	    pool->claimed_ns * STRETCH_MOST >= pool->total_ns)
		return false;
	return pool->total_ns - pool->claimed_ns > DEVIATIONS * sqrt(pool->variance);
}

static void deal(struct idle_blame *blame, const struct idle_pool *pool)
{
	struct dealer dealer = { .pool = pool, .blank = IDLE_NOT_SAMPLED };

	if (falls_short(blame, pool)) {
		dealer.shared_ns = MIN((uint64_t)pool->claimed_ns, pool->total_ns);
		if (!pool->activity->has_waits && blame->steps_left)
			dealer.blank = IDLE_OFF_CPU;
	} else if (pool->claimed_ns > 0) {
		dealer.shared_ns = pool->total_ns;
	}
	dealer.blank_ns = pool->total_ns - dealer.shared_ns;
	for (size_t i = 0; i < pool->pieces.count; i++)
		deal_piece(blame, &dealer, pool->pieces.items[i]);
}

void idle_blame_finish(struct idle_blame *blame)
{
	for (size_t i = 0; i < blame->pools.count && !blame->out_of_memory; i++)
		deal(blame, &blame->pools.items[i]);
	blame->out_of_memory |= blame->grafter.out_of_memory;
}
