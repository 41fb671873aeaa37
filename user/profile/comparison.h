/*
 * What changed between two sets of runs, and whether it stands out from the noise. See
 * docs/diff.md. Runs are added one at a time, so only one profile need be in memory.
 */
#pragma once

#include "profile/call_tree.h"

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	SIDES
};

/*
 * The means over each side's runs: shares of a run from 0 to 1, or under `absolute` weights in the
 * metric's unit. `noise`, in the same unit, is the most by which they may differ by chance; it is
 * INFINITY for what was too small to be tested.
 */
struct change {
	double before, after, noise;
};

static inline bool change_stands_out(const struct change *change)
{
	return change->after - change->before > change->noise ||
	       change->before - change->after > change->noise;
}

/* From -1 up; INFINITY for what is new. */
static inline double change_relative(const struct change *change)
{
	return change->after == change->before ? 0 : change->after / change->before - 1;
}

struct compared_node {
	uint32_t label; /* an index */
	uint32_t depth; /* from 0 */
	struct change self, total;
};

/* What all the nodes with one label add up to. Recursion counts once. */
struct compared_function {
	const struct call_label *label;
	struct change self, total;
};

static inline const struct change *compared_change(const struct compared_function *function,
						   enum call_order order)
{
	return order == ORDER_BY_SELF ? &function->self : &function->total;
}

struct compared_run {
	const char *name, *target; /* clean texts: its file, and what was recorded */
	double weight;		   /* before --focus */
};

struct comparison_options {
	struct call_shape shape;
	bool absolute;
	enum call_order order; /* whether self or total is compared first */
	bool both;	       /* the other is listed and gated too */
	bool focused;
	double least_share; /* of a run: what is smaller on both sides is not tested */
	double run_noise;   /* the least relative deviation between runs; negative to estimate it */
	double limit;	    /* the relative rise that is a regression; negative for none */
};

struct comparison {
	struct comparison_options options;
	ARRAY(struct compared_run) runs[SIDES];
	const char *metric;	   /* its name */
	const char *unit;	   /* of weights: "samples", "nanoseconds", "bytes" or another */
	double ns_per_weight;	   /* 0 if weights are not time */
	ARRAY(const char *) notes; /* sentences that every output shows */

	/* The rest is set by comparison_finish. */
	struct change whole; /* the weight of a run before --focus; never a share */
	struct change kept;  /* the sum of the tree: what --focus kept */

	/* The stacks of both sides in one tree. */
	ARRAY(struct call_label) labels;
	ARRAY(struct compared_node) nodes; /* each before its children, and those by name */
	uint32_t height;		   /* the number of depths */

	/* Those that stand out in `order`, the largest change first; then those nearest to it. */
	ARRAY(struct compared_function) functions;

	/*
	 * What --focus kept, as the gate sees it: the ratio of it to the rest of the run, which no
	 * large share dilutes; or else its weight, as under `absolute`.
	 */
	struct change focus;
	bool focus_is_ratio;
	bool focus_alternates; /* and the rest is only the work between its turns */

	size_t regressions; /* the functions, the whole or the focus that rose past the limit */
	struct comparison_work *work;
};

/* Returns NULL if memory runs out. */
struct comparison *comparison_new(const struct comparison_options *options);
void comparison_free(struct comparison *comparison);

/* The sum of a metric's events, for comparison_add. */
uint64_t comparison_weigh(const struct profile *profile, uint32_t metric);

/*
 * Adds a run, narrowed to the focus. `whole` is its weight before that, which is not 0, and
 * `meanwhile` is from meanwhile_weigh.
 */
int comparison_add(struct comparison *comparison, enum side side, const char *name,
		   const struct profile *profile, uint32_t metric, uint64_t whole,
		   uint64_t meanwhile, struct error *error);

/* Keeps a clean copy of a sentence, once. False if memory runs out. */
bool comparison_note(struct comparison *comparison, const char *format, ...) PRINTF_LIKE(2, 3);

/* Call once, when each side has a run. */
int comparison_finish(struct comparison *comparison, struct error *error);

/*
 * A function's relative rise as the gate sees it. A function that grows enlarges the run too, so
 * its share understates the growth: this undoes that, up to a factor of two.
 */
double comparison_rise(const struct comparison *comparison, const struct change *change);

/* Whether the whole or the focus stands out, and rose by more than the limit. */
bool comparison_exceeds(const struct comparison *comparison, const struct change *change);

/* Returns a copy of the functions, ranked as `functions` is but by `order`; or NULL. */
struct compared_function *comparison_rank(const struct comparison *comparison,
					  enum call_order order);

/* Returns the change by which a function fails the gate, or NULL. Under --focus none does. */
const struct change *comparison_regressed(const struct comparison *comparison,
					  const struct compared_function *function);

/*
 * The same nodes, weighed as both sides together, so that what only one has still shows. It borrows
 * the labels: release it with free(tree->nodes.items). False if memory runs out.
 */
bool comparison_outline(const struct comparison *comparison, struct call_tree *tree);
