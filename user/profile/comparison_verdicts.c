/* Turns a comparison's sums into changes with their noise, puts them in order, and gates them. */
#include "profile/comparison_work.h"

#include <math.h>

#define OUTLINE_WEIGHT 1e9

/* Figures that are looked at together, and so share one allowance of false alarms. */
struct family {
	struct noise_model model;
	double least[SIDES]; /* what is below this on both sides is not tested */
	ARRAY(struct noise_test) tests;
	bool out_of_memory;
};

static struct family new_family(const struct comparison *comparison, bool shares, double least)
{
	const struct comparison_work *work = comparison->work;
	struct family family = { .model = { .shares = shares,
					    .run_noise = comparison->options.run_noise } };

	for (enum side side = 0; side < SIDES; side++) {
		size_t runs = family.model.runs[side] = comparison->runs[side].count;

		family.model.grain[side] =
			(shares ? work->share_grain : work->weight_grain)[side] / runs;
		family.least[side] = shares ? least : least * work->whole.sum[side] / runs;
	}
	return family;
}

/* Under --focus, what is worth testing is measured against the focus. */
static struct family new_frame_family(const struct comparison *comparison)
{
	const struct moments *kept = &comparison->work->kept_share;
	double share = MAX(kept->sum[SIDE_BEFORE] / comparison->runs[SIDE_BEFORE].count,
			   kept->sum[SIDE_AFTER] / comparison->runs[SIDE_AFTER].count);

	return new_family(comparison, !comparison->options.absolute,
			  comparison->options.least_share * share);
}

/* `change` must stay where it is until the family is judged. */
static void enter(struct family *family, const struct moments *moments, struct change *change)
{
	*change = (struct change){ moments->sum[SIDE_BEFORE] / family->model.runs[SIDE_BEFORE],
				   moments->sum[SIDE_AFTER] / family->model.runs[SIDE_AFTER],
				   INFINITY };
	if (change->before > family->least[SIDE_BEFORE] ||
	    change->after > family->least[SIDE_AFTER])
		family->out_of_memory |=
			!array_push(&family->tests, (struct noise_test){ moments, &change->noise });
}

static bool judge(struct family *family)
{
	bool done = !family->out_of_memory &&
		    noise_judge(&family->model, family->tests.items, family->tests.count);

	free(family->tests.items);
	return done;
}

static bool judge_alone(const struct comparison *comparison, bool shares,
			const struct moments *moments, struct change *change)
{
	struct family family = new_family(comparison, shares, 0);

	enter(&family, moments, change);
	return judge(&family);
}

static bool judge_focus(struct comparison *comparison)
{
	const struct comparison_work *work = comparison->work;
	struct family family = new_family(comparison, true, 0);
	const struct moments *ratio =
		work->focus_runs_alone ? &work->kept_ratio : &work->turns_ratio;

	comparison->focus_is_ratio = !comparison->options.absolute && !work->focus_fills_a_run;
	if (!comparison->focus_is_ratio)
		return judge_alone(comparison, false, &work->kept_weight, &comparison->focus);
	/* The sampling variance of the ratio r is r (1 + r)² / samples. */
	family.model.shares = false;
	comparison->focus_alternates = !work->focus_runs_alone;
	for (enum side side = 0; side < SIDES; side++) {
		if (comparison->focus_alternates)
			family.model.grain[side] *=
				work->turns_grain[side] / work->share_grain[side];
		family.model.grain[side] *= pow(1 + ratio->sum[side] / family.model.runs[side], 2);
	}
	enter(&family, ratio, &comparison->focus);
	return judge(&family);
}

static bool judge_functions(struct comparison *comparison)
{
	struct family family = new_frame_family(comparison);

	if (!array_reserve(&comparison->functions, comparison->labels.count + 1))
		return false;
	for (size_t i = 0; i < comparison->labels.count; i++) {
		const struct tally *tally = &comparison->work->functions.items[i];
		struct compared_function *function;

		if (!tally->total.sum[SIDE_BEFORE] && !tally->total.sum[SIDE_AFTER])
			continue;
		function = &comparison->functions.items[comparison->functions.count++];
		function->label = &comparison->labels.items[i];
		enter(&family, &tally->self, &function->self);
		enter(&family, &tally->total, &function->total);
	}
	return judge(&family);
}

static int compare_names(const void *left, const void *right, void *context)
{
	const struct comparison *comparison = context;
	struct stack_node a = stack_tree_node(&comparison->work->tree, *(const uint32_t *)left);
	struct stack_node b = stack_tree_node(&comparison->work->tree, *(const uint32_t *)right);
	const struct call_label *labels = comparison->labels.items;

	if (a.parent != b.parent)
		return a.parent < b.parent ? -1 : 1;
	return strcmp(labels[a.frame - 1].text, labels[b.frame - 1].text)
		       ?: (int)labels[a.frame - 1].kind - (int)labels[b.frame - 1].kind;
}

static bool judge_nodes(struct comparison *comparison)
{
	struct place {
		uint32_t size, next,
			depth; /* of its subtree; for its next child; of its children */
	};
	const struct comparison_work *work = comparison->work;
	size_t count = work->nodes.count;
	AUTO_FREE struct place *places = calloc(count + 1, sizeof(*places));
	AUTO_FREE uint32_t *order = calloc(count + 1, sizeof(*order));
	struct family family = new_frame_family(comparison);

	if (!places || !order || !array_reserve(&comparison->nodes, count + 1))
		return false;
	for (uint32_t id = count; id; id--) {
		places[stack_tree_node(&work->tree, id).parent].size += ++places[id].size;
		order[id - 1] = id;
	}
	/* A parent's ID is below its children's, so this order also places it before them. */
	qsort_r(order, count, sizeof(*order), compare_names, comparison);
	for (size_t i = 0; i < count; i++) {
		struct stack_node link = stack_tree_node(&work->tree, order[i]);
		struct place *place = &places[order[i]], *parent = &places[link.parent];
		struct compared_node *node = &comparison->nodes.items[parent->next];

		node->label = link.frame - 1;
		node->depth = parent->depth;
		enter(&family, &work->nodes.items[order[i] - 1].self, &node->self);
		enter(&family, &work->nodes.items[order[i] - 1].total, &node->total);
		place->next = parent->next + 1;
		place->depth = parent->depth + 1;
		parent->next += place->size;
		comparison->height = MAX(comparison->height, place->depth);
	}
	comparison->nodes.count = count;
	return judge(&family);
}

static int compare_changes(const void *left, const void *right, void *order)
{
	const struct compared_function *first = left, *second = right;
	const struct change *a = compared_change(first, *(enum call_order *)order);
	const struct change *b = compared_change(second, *(enum call_order *)order);
	double a_size = fabs(a->after - a->before), b_size = fabs(b->after - b->before);

	if (change_stands_out(a) != change_stands_out(b))
		return change_stands_out(a) ? -1 : 1;
	if (!change_stands_out(a) && a_size / a->noise != b_size / b->noise)
		return a_size / a->noise > b_size / b->noise ? -1 : 1;
	if (a_size != b_size)
		return a_size > b_size ? -1 : 1;
	if (a->after != b->after)
		return a->after > b->after ? -1 : 1;
	return strcmp(first->label->text, second->label->text);
}

struct compared_function *comparison_rank(const struct comparison *comparison,
					  enum call_order order)
{
	size_t count = comparison->functions.count;
	struct compared_function *functions = calloc(count + 1, sizeof(*functions));

	if (functions) {
		memcpy(functions, comparison->functions.items, count * sizeof(*functions));
		qsort_r(functions, count, sizeof(*functions), compare_changes, &order);
	}
	return functions;
}

double comparison_rise(const struct comparison *comparison, const struct change *change)
{
	/* Past a half, it is likelier that the small rest shrank than that all this grew. */
	return change_relative(change) /
	       (comparison->options.absolute ? 1 : 1 - MIN(change->after, 0.5));
}

static bool exceeds(const struct comparison *comparison, const struct change *change, double rise)
{
	double limit = comparison->options.limit;

	/* A rise of exactly the limit must not fail by rounding. */
	return limit >= 0 && change_stands_out(change) && rise > limit + 1e-12;
}

bool comparison_exceeds(const struct comparison *comparison, const struct change *change)
{
	return exceeds(comparison, change, change_relative(change));
}

static size_t count_regressions(const struct comparison *comparison)
{
	const struct comparison_options *options = &comparison->options;
	size_t count = options->absolute && comparison_exceeds(comparison, &comparison->whole);

	if (options->focused)
		return comparison_exceeds(comparison, &comparison->focus);
	for (size_t i = 0; i < comparison->functions.count; i++)
		count += comparison_regressed(comparison, &comparison->functions.items[i]) != NULL;
	return count;
}

const struct change *comparison_regressed(const struct comparison *comparison,
					  const struct compared_function *function)
{
	const struct comparison_options *options = &comparison->options;
	const struct change *first = compared_change(function, options->order);
	const struct change *other = compared_change(function, !options->order);

	if (options->focused)
		return NULL;
	if (exceeds(comparison, first, comparison_rise(comparison, first)))
		return first;
	return options->both && exceeds(comparison, other, comparison_rise(comparison, other))
		       ? other
		       : NULL;
}

int comparison_finish(struct comparison *comparison, struct error *error)
{
	const struct comparison_work *work = comparison->work;
	bool shares = !comparison->options.absolute;

	if (!judge_alone(comparison, false, &work->whole, &comparison->whole) ||
	    !judge_alone(comparison, shares, shares ? &work->kept_share : &work->kept_weight,
			 &comparison->kept) ||
	    !judge_focus(comparison) || !judge_functions(comparison) || !judge_nodes(comparison))
		return error_no_memory(error);
	qsort_r(comparison->functions.items, comparison->functions.count,
		sizeof(struct compared_function), compare_changes, &comparison->options.order);
	comparison->regressions = count_regressions(comparison);
	return 0;
}

bool comparison_outline(const struct comparison *comparison, struct call_tree *tree)
{
	AUTO_FREE uint64_t *sums = calloc(comparison->height + 1, sizeof(*sums)); /* by depth */
	double scale = OUTLINE_WEIGHT / (comparison->kept.before + comparison->kept.after);

	*tree = (struct call_tree){ .labels = { comparison->labels.items, comparison->labels.count,
						0 },
				    .height = comparison->height };
	if (!sums || !array_reserve(&tree->nodes, comparison->nodes.count + 1))
		return false;
	tree->nodes.count = comparison->nodes.count;
	for (size_t i = comparison->nodes.count; i--;) {
		const struct compared_node *node = &comparison->nodes.items[i];
		uint64_t self = ceil((node->self.before + node->self.after) * scale);
		uint64_t total = self + sums[node->depth + 1];

		tree->nodes.items[i] = (struct call_node){ node->label, node->depth, self, total };
		sums[node->depth + 1] = 0;
		sums[node->depth] += total;
	}
	tree->total = sums[0];
	return true;
}
