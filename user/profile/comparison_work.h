/* What a comparison sums while runs are added, shared by the files that implement comparison.h. */
#pragma once

#include "profile/comparison.h"
#include "profile/noise.h"

struct tally {
	struct moments self, total;
};

struct comparison_work {
	struct interner texts, notes, label_keys;
	struct stack_tree tree;		      /* of label numbers, from 1 */
	ARRAY(struct tally) nodes, functions; /* by node and by label, from 0 */
	struct moments whole, kept_weight, kept_share, kept_ratio;
	double weight_grain[SIDES], share_grain[SIDES]; /* summed over runs: see noise_model */
	bool focus_fills_a_run;
	bool focus_runs_alone; /* in some run, little else came between its events */
	struct moments turns_ratio;
	double turns_grain[SIDES];
	const char *program; /* the name of the process that fills the first run, or NULL */
};
