/* A comparison for a terminal: the two sides, then the functions that changed most. */
#include "formats/diff.h"

#include "formats/text.h"

#include <math.h>

enum {
	NOISY_ROWS = 10, /* that a table is filled up to, with changes that do not stand out */
};

static void print_caveat(void *out, const char *text)
{
	fprintf(out, "  %s\n", text);
}

static void print_line(void *out, const char *text)
{
	fprintf(out, "%s\n", text);
}

static void print_side(const struct comparison *comparison, enum side side, FILE *out)
{
	const struct compared_run *runs = comparison->runs[side].items;
	size_t count = comparison->runs[side].count;
	double least = runs[0].weight, most = least;

	for (size_t i = 1; i < count; i++) {
		least = MIN(least, runs[i].weight);
		most = MAX(most, runs[i].weight);
	}
	fprintf(out, "%-9s%s", side == SIDE_BEFORE ? "Before" : "After", runs[0].name);
	if (count > 1)
		fprintf(out, " and %s, from %s to", words_counted(count - 1, "more run").text,
			diff_words_weight(comparison, least).text);
	fprintf(out, "%s %s\n", count > 1 ? "" : ",", diff_words_weight(comparison, most).text);
}

static void print_head(const struct diff_report *report, FILE *out)
{
	const struct comparison *comparison = report->comparison;

	if (report->title)
		fprintf(out, "%s\n\n", report->title);
	print_side(comparison, SIDE_BEFORE, out);
	print_side(comparison, SIDE_AFTER, out);
	fprintf(out, "Metric   %s, %s\n", comparison->metric,
		comparison->options.absolute ? "for each run" : "as a share of each run");
	fprintf(out, "A run    %s -> %s: %s\n",
		diff_words_weight(comparison, comparison->whole.before).text,
		diff_words_weight(comparison, comparison->whole.after).text,
		diff_words_verdict(&comparison->whole).text);
	if (comparison->options.focused)
		fprintf(out, "Focus    %s -> %s: %s\n",
			diff_words_value(comparison, comparison->kept.before).text,
			diff_words_value(comparison, comparison->kept.after).text,
			diff_words_verdict(&comparison->kept).text);
	diff_each_caveat(comparison, print_caveat, out);
}

static void print_row(const struct comparison *comparison, const struct compared_function *function,
		      enum call_order order, FILE *out)
{
	const struct change *change = compared_change(function, order);
	struct words noise = diff_words_noise(change);
	/* The sign takes two bytes. */
	int taken = fprintf(out, "%10s %10s %8s %*s  %-4s  ",
			    diff_words_value(comparison, change->before).text,
			    diff_words_value(comparison, change->after).text,
			    diff_words_change(change).text, *noise.text ? 8 : 7, noise.text,
			    !change_stands_out(change)	     ? ""
			    : change->after > change->before ? "more"
							     : "less");

	text_print_function(function->label, taken, out);
}

/* Of a chain of wrappers with the same figures, a Python function says the most. */
static size_t pick_from_chain(const struct compared_function *functions, size_t count,
			      enum call_order order, size_t *length)
{
	const struct change *first = compared_change(functions, order);
	size_t best = 0;

	for (*length = 1; *length < count && order == ORDER_BY_TOTAL; ++*length) {
		const struct compared_function *next = &functions[*length];

		if (next->total.before != first->before || next->total.after != first->after ||
		    next->total.noise != first->noise)
			break;
		if (functions[best].label->kind != FRAME_PYTHON &&
		    (next->label->kind == FRAME_PYTHON ||
		     next->self.before + next->self.after >
			     functions[best].self.before + functions[best].self.after))
			best = *length;
	}
	return best;
}

static bool print_table(const struct diff_report *report, enum call_order order, FILE *out)
{
	const struct comparison *comparison = report->comparison;
	AUTO_FREE struct compared_function *functions = comparison_rank(comparison, order);
	size_t count = comparison->functions.count, rows = 0, unlisted = 0, length;
	bool all = report->top == SIZE_MAX;

	if (!functions)
		return false;
	fprintf(out, "\n%10s %10s %8s %7s  %-4s  Function, by %s\n", "Before", "After", "Change",
		"Noise", "", order == ORDER_BY_SELF ? "self" : "total");
	for (size_t i = 0; i < count; i += length) {
		const struct change *change = compared_change(&functions[i], order);
		size_t best = pick_from_chain(functions + i, all ? 1 : count - i, order, &length);
		bool clear = change_stands_out(change);

		if (!change->before && !change->after)
			continue;
		if (!all && (rows >= MIN(report->top, clear ? SIZE_MAX : NOISY_ROWS) ||
			     isinf(change->noise))) {
			unlisted += clear ? length : 0;
			continue;
		}
		print_row(comparison, &functions[i + best], order, out);
		if (length > 1)
			fprintf(out, "%48sand %s with the same figures\n", "",
				words_count(length - 1).text);
		rows++;
	}
	if (unlisted)
		fprintf(out, "  and %s more beyond the noise; --top sets how many are shown\n",
			words_count(unlisted).text);
	if (!count || !change_stands_out(compared_change(functions, order)))
		fputs("  No function's change stands out from the noise.\n", out);
	return true;
}

int diff_text(const struct diff_report *report, FILE *out, struct error *error)
{
	const struct comparison_options *options = &report->comparison->options;

	print_head(report, out);
	if (!print_table(report, options->order, out) ||
	    (options->both && !print_table(report, !options->order, out)))
		return error_no_memory(error);
	if (options->limit >= 0)
		fputs("\n", out);
	diff_each_verdict(report->comparison, print_line, out);
	return 0;
}
