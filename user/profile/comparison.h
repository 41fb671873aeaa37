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

struct compared_run {
	const char *name, *target; /* clean texts: its file, and what was recorded */
	double weight;		   /* before --focus */
};

struct comparison_options {
	struct call_shape shape;
	bool absolute;
	enum call_order order; /* whether self or total is compared first */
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

	/* Those that stand out in `order` first, and then by the size of the change. */
	ARRAY(struct compared_function) functions;

	struct comparison_work *work;
};
