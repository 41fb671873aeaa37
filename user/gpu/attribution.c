#include "gpu/attribution.h"

#include "base/clock.h"

#define WINDOW_NS NS_PER_SECOND

/* What a borrower may have in common with its lenders, besides the process and the class. */
enum {
	SAME_NAME = 1,	 /* a graph's class has many */
	SAME_CALLER = 2, /* the thread and its open ranges */
	SAME_SIZE = 4,	 /* the duration, within a power of two */
	SAME_WINDOW = 8,
};

/*
 * The closest match goes first. Size matters most: when one kernel is launched from several sites,
 * the duration is known for every launch and usually tells the sites apart.
 */
static const unsigned rounds[] = {
	SAME_NAME | SAME_CALLER | SAME_SIZE | SAME_WINDOW,
	SAME_NAME | SAME_CALLER | SAME_SIZE,
	SAME_NAME | SAME_SIZE,
	SAME_NAME | SAME_CALLER | SAME_WINDOW,
	SAME_NAME | SAME_CALLER,
	SAME_NAME,
	0,
};

struct lender {
	uint32_t pool, stack;
	double weight; /* once sorted, summed over the pool so far */
};

struct pool {
	size_t first, count; /* its lenders */
	bool drawn;	     /* some were sampled by chance, so they stand for others */
	uint64_t turn;
};

struct round {
	struct profile *profile;
	unsigned same;
	struct interner keys;
	ARRAY(struct pool) pools; /* ID n is pool n - 1 */
	ARRAY(struct lender) lenders;
};

/* Returns 0 if memory runs out. */
static uint32_t find_pool(struct round *round, const struct profile_operation *operation)
{
	const struct profile *profile = round->profile;
	const struct profile_launch *launch = &profile->launches.items[operation->launch];
	const uint64_t key[] = {
		(uint64_t)profile->threads.items[launch->thread].process << 32 |
			launch->launch_class,
		round->same & SAME_NAME ? operation->frame : 0,
		round->same & SAME_CALLER ? (uint64_t)launch->thread << 32 | launch->ranges : 0,
		round->same & SAME_SIZE ? __builtin_clzll(operation->duration_ns | 1) : 0,
		round->same & SAME_WINDOW ? launch->start_ns / WINDOW_NS : 0,
	};
	bool added;
	uint32_t id = interner_add(&round->keys, key, sizeof(key), &added);

	return !added || array_push(&round->pools, (struct pool){ .turn = id }) ? id : 0;
}

static bool add_lender(struct round *round, const struct attributed_operation *row)
{
	double p = round->profile->launches.items[row->operation.launch].probability;
	/* A launch that was certain to be sampled stands for no other, unless there is no choice.
	 */
	struct lender lender = { find_pool(round, &row->operation), row->stack,
				 MAX(row->operation.duration_ns, 1) * ((1 - p) / p + 1e-9) };

	if (!lender.pool)
		return false;
	round->pools.items[lender.pool - 1].drawn |= p < 1;
	return array_push(&round->lenders, lender);
}

static int compare_lenders(const void *left, const void *right)
{
	const struct lender *a = left, *b = right;

	if (a->pool != b->pool)
		return a->pool < b->pool ? -1 : 1;
	return (a->stack > b->stack) - (a->stack < b->stack);
}

static void sort_lenders(struct round *round)
{
	struct lender *lenders = round->lenders.items;

	if (!lenders)
		return;
	qsort(lenders, round->lenders.count, sizeof(*lenders), compare_lenders);
	for (size_t i = 0; i < round->lenders.count; i++) {
		struct pool *pool = &round->pools.items[lenders[i].pool - 1];

		if (pool->count++)
			lenders[i].weight += lenders[i - 1].weight;
		else
			pool->first = i;
	}
}

/* Multiples of the golden ratio spread evenly over the weights, after any number of turns. */
static uint32_t borrow(const struct round *round, struct pool *pool)
{
	const struct lender *lenders = round->lenders.items + pool->first;
	double share = pool->turn++ * UINT64_C(0x9e3779b97f4a7c15) * 0x1p-64;
	double target = share * lenders[pool->count - 1].weight;
	size_t low = 0, high = pool->count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (lenders[middle].weight > target)
			high = middle;
		else
			low = middle + 1;
	}
	return lenders[low].stack;
}

static bool play(struct round *round, size_t *waiting)
{
	struct attributed_operation *rows = round->profile->operations.items;
	size_t count = round->profile->operations.count;

	for (size_t i = 0; i < count; i++)
		if (rows[i].stack && !rows[i].estimated && !add_lender(round, &rows[i]))
			return false;
	sort_lenders(round);
	for (size_t i = 0; i < count; i++) {
		struct pool *pool;
		uint32_t id;

		if (rows[i].stack || !rows[i].operation.launch)
			continue;
		id = find_pool(round, &rows[i].operation);
		if (!id)
			return false;
		pool = &round->pools.items[id - 1];
		if (!pool->count || (!pool->drawn && round->same & SAME_WINDOW))
			continue;
		rows[i].stack = borrow(round, pool);
		rows[i].estimated = true;
		--*waiting;
	}
	return true;
}

int gpu_attribute(struct profile *profile, struct error *error)
{
	size_t waiting = 0;

	for (size_t i = 0; i < profile->operations.count; i++) {
		struct attributed_operation *row = &profile->operations.items[i];

		row->stack = profile->launches.items[row->operation.launch].stack;
		row->estimated = !row->stack && row->operation.estimated_stack;
		row->stack = row->stack ?: row->operation.estimated_stack;
		waiting += row->operation.launch && !row->stack;
	}
	for (size_t i = 0; i < ARRAY_SIZE(rounds) && waiting; i++) {
		struct round round = { .profile = profile, .same = rounds[i] };
		bool done = play(&round, &waiting);

		interner_clear(&round.keys);
		free(round.pools.items);
		free(round.lenders.items);
		if (!done)
			return error_no_memory(error);
	}
	return 0;
}
