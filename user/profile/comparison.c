/* Lays each run's call tree into the comparison's, and sums its figures. */
#include "profile/comparison_work.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/metric.h"
#include "profile/waits.h"

#include <stdarg.h>

/* Of a run: the process that counts as the program, and the focus that leaves no rest. */
#define PROGRAM_SHARE 0.9
#define FULL_FOCUS_SHARE 0.95
/* Of the work from a focus's first event to its last, if it takes turns with anything. */
#define ALTERNATING_SHARE 0.8

/* One run, on its way in. */
struct run {
	enum side side;
	struct call_tree tree;
	uint32_t *labels; /* the comparison's number for each of the tree's */
	double factor;	  /* from a weight in the tree to a value */
};

struct comparison *comparison_new(const struct comparison_options *options)
{
	struct comparison *comparison = calloc(1, sizeof(*comparison));
	struct comparison_work *work = calloc(1, sizeof(*work));

	if (!comparison || !work) {
		free(comparison);
		free(work);
		return NULL;
	}
	comparison->options = *options;
	comparison->work = work;
	return comparison;
}

void comparison_free(struct comparison *comparison)
{
	if (!comparison)
		return;
	interner_clear(&comparison->work->texts);
	interner_clear(&comparison->work->notes);
	interner_clear(&comparison->work->label_keys);
	stack_tree_clear(&comparison->work->tree);
	free(comparison->work->nodes.items);
	free(comparison->work->functions.items);
	free(comparison->work);
	free(comparison->runs[SIDE_BEFORE].items);
	free(comparison->runs[SIDE_AFTER].items);
	free(comparison->notes.items);
	free(comparison->labels.items);
	free(comparison->nodes.items);
	free(comparison->functions.items);
	free(comparison);
}

static const char *keep_text(struct comparison *comparison, const char *text)
{
	AUTO_FREE char *clean = strdup(text);
	uint32_t id;

	if (!clean)
		return NULL;
	text_sanitize(clean);
	id = interner_add_text(&comparison->work->texts, clean, NULL);
	return id ? interner_get(&comparison->work->texts, id) : NULL;
}

bool comparison_note(struct comparison *comparison, const char *format, ...)
{
	struct interner *notes = &comparison->work->notes;
	char text[2048];
	va_list arguments;
	bool added;
	uint32_t id;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_sanitize(text);
	id = interner_add_text(notes, text, &added);
	return id && (!added || array_push(&comparison->notes, interner_get(notes, id)));
}

uint64_t comparison_weigh(const struct profile *profile, uint32_t metric)
{
	uint64_t weight = 0;

	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);)
		weight += walk.event.weight;
	return weight;
}

/* The weight of one sample, or 0 for a metric that was measured and not sampled. */
static double find_grain(const struct profile *profile, uint32_t id)
{
	const struct profile_metric *metric = &profile->metrics.items[id];
	double count = 0, timed = 0, sum = 0, first = 0;
	bool even = true;

	if (id == METRIC_GPU)
		return 0;
	if (metric_has_waits(id))
		return waits_grain(profile, id);
	if (strcmp(metric->unit, "samples") == 0 || strcmp(metric->name, "samples") == 0)
		return metric_divisor(metric);
	for (uint32_t other = METRIC_FIRST_IMPORTED; other < profile->metrics.count; other++) {
		const struct profile_metric *samples = &profile->metrics.items[other];

		if (strcmp(samples->name, "samples") == 0 && samples->total)
			return (double)metric->total / samples->total * metric_divisor(samples);
	}
	for (struct metric_walk walk = metric_walk(profile, id); metric_next(&walk); count++) {
		first = first ?: walk.event.weight;
		even &= walk.event.weight == first;
		timed += walk.event.time_ns != 0;
		sum += walk.event.weight;
	}
	/* Events of varying length are a trace's, not a timer's. */
	return count && timed == count && (even || strcmp(metric->unit, "nanoseconds") != 0)
		       ? sum / count
		       : 0;
}

/* Takes the first run's unit, and gives what turns this run's weights into it. */
static int find_scale(struct comparison *comparison, const char *name,
		      const struct profile *profile, uint32_t id, double *scale,
		      struct error *error)
{
	const struct profile_metric *metric = &profile->metrics.items[id];
	double ns_per_weight = id == METRIC_CPU ? (double)NS_PER_SECOND / profile_rate_hz(profile)
						: strcmp(metric->unit, "nanoseconds") == 0;

	if (!comparison->metric) {
		comparison->metric = keep_text(comparison, metric->name);
		comparison->unit = keep_text(comparison, metric->unit);
		comparison->ns_per_weight = ns_per_weight;
		if (!comparison->metric || !comparison->unit)
			return error_no_memory(error);
	}
	*scale = 1.0 / metric_divisor(metric);
	if (ns_per_weight && comparison->ns_per_weight)
		*scale *= ns_per_weight / comparison->ns_per_weight;
	else if (strcmp(metric->unit, comparison->unit) != 0)
		return error_set(error, -EINVAL,
				 "%s measures %.50s in %.50s, and the first run %.50s in %.50s.\n"
				 "Choose with --metric one that all the runs have.",
				 name, metric->name, metric->unit, comparison->metric,
				 comparison->unit);
	if (strcmp(metric->name, comparison->metric) != 0 &&
	    !comparison_note(comparison, "The metric %.50s is compared with %.50s.",
			     comparison->metric, metric->name))
		return error_no_memory(error);
	return 0;
}

/* Two builds of a program often have two names, which would leave their trees nothing in common. */
static bool match_programs(struct comparison *comparison, struct call_tree *tree, bool first)
{
	AUTO_FREE uint64_t *totals = calloc(tree->labels.count + 1, sizeof(*totals));
	struct comparison_work *work = comparison->work;
	struct call_label *program = NULL;

	if (!totals)
		return false;
	for (size_t i = 0; i < tree->nodes.count; i++)
		totals[tree->nodes.items[i].label] += tree->nodes.items[i].total;
	for (size_t i = 0; i < tree->labels.count; i++) {
		struct call_label *label = &tree->labels.items[i];

		if (label->is_root && work->program && strcmp(label->text, work->program) == 0)
			return true;
		if (label->is_root && totals[i] > PROGRAM_SHARE * tree->total)
			program = label;
	}
	if (program && first)
		return (work->program = keep_text(comparison, program->text));
	if (!program || !work->program)
		return true;
	if (!comparison_note(comparison, "The process %.100s is compared with %.100s.",
			     work->program, program->text))
		return false;
	program->text = work->program;
	return true;
}

static uint32_t add_label(struct comparison *comparison, struct call_label label)
{
	struct comparison_work *work = comparison->work;
	uint64_t key[2];
	bool added;
	uint32_t id;

	label.text = keep_text(comparison, label.text);
	label.module = keep_text(comparison, label.module);
	key[0] = (uintptr_t)label.text;
	key[1] = label.is_root ? 0 : label.kind + 1;
	id = label.text && label.module ? interner_add(&work->label_keys, key, sizeof(key), &added)
					: 0;
	if (id && added &&
	    !(array_push(&comparison->labels, label) &&
	      array_push(&work->functions, (struct tally){ 0 })))
		return 0;
	return id;
}

static void add_to_tally(struct tally *tally, const struct run *run, uint64_t self, uint64_t total)
{
	moments_add(&tally->self, run->side, self * run->factor);
	moments_add(&tally->total, run->side, total * run->factor);
}

static int add_nodes(struct comparison_work *work, const struct run *run, struct error *error)
{
	AUTO_FREE uint32_t *path = calloc(run->tree.height + 1, sizeof(*path));

	for (size_t i = 0; i < run->tree.nodes.count; i++) {
		const struct call_node *node = &run->tree.nodes.items[i];
		uint32_t id = path ? stack_tree_child(&work->tree, path[node->depth],
						      run->labels[node->label])
				   : 0;

		if (id > CALL_TREE_NODE_LIMIT)
			return error_set(error, -E2BIG,
					 "the runs have too many distinct stacks: the limit is 10 "
					 "million frames in a tree.\n"
					 "Narrow them with --focus, --comm, or --from and --to.");
		if (!id ||
		    (id > work->nodes.count && !array_push(&work->nodes, (struct tally){ 0 })))
			return error_no_memory(error);
		path[node->depth + 1] = id;
		add_to_tally(&work->nodes.items[id - 1], run, node->self, node->total);
	}
	return 0;
}

static bool add_labels(struct comparison *comparison, struct run *run, bool first)
{
	if (!comparison->options.shape.group_count &&
	    !match_programs(comparison, &run->tree, first))
		return false;
	free(run->labels);
	run->labels = calloc(run->tree.labels.count + 1, sizeof(*run->labels));
	for (size_t i = 0; run->labels && i < run->tree.labels.count; i++)
		if (!(run->labels[i] = add_label(comparison, run->tree.labels.items[i])))
			return false;
	return run->labels;
}

static bool add_functions(struct comparison_work *work, const struct run *run)
{
	size_t count;
	AUTO_FREE struct call_function *functions =
		call_tree_functions(&run->tree, ORDER_BY_SELF, &count);

	for (size_t i = 0; functions && i < count; i++) {
		uint32_t label = run->labels[functions[i].label - run->tree.labels.items];

		add_to_tally(&work->functions.items[label - 1], run, functions[i].self,
			     functions[i].total);
	}
	return functions;
}

static int add_trees(struct comparison *comparison, const struct profile *profile, uint32_t metric,
		     struct run *run, struct error *error)
{
	bool first = !comparison->runs[SIDE_BEFORE].count && !comparison->runs[SIDE_AFTER].count;
	struct call_shape shape = comparison->options.shape;
	int result;

	/* Only the tree that grows from the root knows each function's self weight. */
	shape.metric = metric;
	shape.reverse = false;
	result = call_tree_build(profile, &shape, &run->tree, error);
	if (!result &&
	    !(add_labels(comparison, run, first) && add_functions(comparison->work, run)))
		result = error_no_memory(error);
	if (!result && comparison->options.shape.reverse) {
		shape.reverse = true;
		call_tree_clear(&run->tree);
		result = call_tree_build(profile, &shape, &run->tree, error);
		if (!result && !add_labels(comparison, run, first))
			result = error_no_memory(error);
	}
	return result ?: add_nodes(comparison->work, run, error);
}

static void add_sums(struct comparison_work *work, enum side side, double kept, double whole)
{
	moments_add(&work->whole, side, whole);
	moments_add(&work->kept_weight, side, kept);
	moments_add(&work->kept_share, side, kept / whole);
	work->focus_fills_a_run |= kept > FULL_FOCUS_SHARE * whole;
	if (kept < whole)
		moments_add(&work->kept_ratio, side, kept / (whole - kept));
}

static void add_turns(struct comparison_work *work, enum side side, double kept, double meanwhile,
		      double grain)
{
	if (kept >= ALTERNATING_SHARE * meanwhile) {
		work->focus_runs_alone = true;
		return;
	}
	moments_add(&work->turns_ratio, side, kept / (meanwhile - kept));
	work->turns_grain[side] += grain / meanwhile;
}

int comparison_add(struct comparison *comparison, enum side side, const char *name,
		   const struct profile *profile, uint32_t metric, uint64_t whole,
		   uint64_t meanwhile, struct error *error)
{
	struct comparison_work *work = comparison->work;
	struct compared_run entry = { keep_text(comparison, name),
				      keep_text(comparison, profile->sources.items[0].target), 0 };
	double scale = 0, grain = find_grain(profile, metric);
	struct run run = { .side = side };
	int result = find_scale(comparison, name, profile, metric, &scale, error);

	if (result)
		return result;
	entry.weight = whole * scale;
	run.factor = comparison->options.absolute ? scale : 1.0 / whole;
	result = add_trees(comparison, profile, metric, &run, error);
	add_sums(work, side, run.tree.total * scale, entry.weight);
	add_turns(work, side, run.tree.total, meanwhile, grain);
	work->weight_grain[side] += grain * scale;
	work->share_grain[side] += grain / whole;
	if (!result && !(entry.name && entry.target && array_push(&comparison->runs[side], entry)))
		result = error_no_memory(error);
	call_tree_clear(&run.tree);
	free(run.labels);
	return result;
}
