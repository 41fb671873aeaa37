/* A comparison's figures and sentences, as people read them. */
#include "formats/diff.h"

#include "profile/noise.h"

#include <math.h>

enum {
	NAMED_REGRESSIONS = 5,
	NAME_WIDTH = 80,
};

struct words diff_words_weight(const struct comparison *comparison, double weight)
{
	struct profile_metric metric = { .name = comparison->metric, .unit = comparison->unit };

	if (comparison->ns_per_weight)
		return words_duration(MIN(round(weight * comparison->ns_per_weight), 1e19));
	metric.decimals = weight < 100 ? 2 : 0;
	return words_weight(round(weight * metric_divisor(&metric)), &metric);
}

struct words diff_words_side(const struct comparison *comparison, enum side side)
{
	const char *name = comparison->runs[side].items[0].name;
	size_t others = comparison->runs[side].count - 1;
	/* The sides' paths tend to differ only near their ends. */
	const char *end = name + strlen(name) - MIN(strlen(name), 40);

	while ((*end & 0xc0) == 0x80)
		end++;
	return words_of("%s%s%s%s", end > name ? "\u2026" : "", end, others ? " and " : "",
			others ? words_counted(others, "more run").text : "");
}

struct words diff_words_value(const struct comparison *comparison, double value)
{
	return comparison->options.absolute ? diff_words_weight(comparison, value)
					    : words_of("%.2f%%", 100 * value);
}

struct words diff_words_change(const struct change *change)
{
	double percent = 100 * change_relative(change);

	if (!change->before != !change->after)
		return words_of("%s", change->before ? "gone" : "new");
	return fabs(percent) < 0.05 ? words_of("0%%")
				    : words_of("%+.*f%%", percent < 999.5, percent);
}

struct words diff_words_noise(const struct change *change)
{
	double percent = 100 * change->noise / change->before;

	return isfinite(percent) ? words_of("\u00b1%.*f%%", percent < 99.5, percent)
				 : (struct words){ "" };
}

struct words diff_words_verdict(const struct change *change)
{
	struct words noise = diff_words_noise(change);

	if (isinf(change->noise))
		return words_of("%s, too small to test", diff_words_change(change).text);
	return words_of("%s, %s the noise%s%s", diff_words_change(change).text,
			change_stands_out(change) ? "beyond" : "within", *noise.text ? " of " : "",
			noise.text);
}

void diff_each_caveat(const struct comparison *comparison,
		      void (*say)(void *context, const char *text), void *context)
{
	const struct comparison_options *options = &comparison->options;

	if (comparison->runs[SIDE_BEFORE].count + comparison->runs[SIDE_AFTER].count == 2)
		say(context,
		    words_of("With one run a side, the noise between runs is a guess: at least "
			     "%g%%. Give several runs to measure it.",
			     100 * (options->run_noise < 0 ? NOISE_ASSUMED : options->run_noise))
			    .text);
	if (!options->absolute && change_stands_out(&comparison->whole))
		say(context,
		    words_of("A run as a whole changed by %s. Shares hide that, and move even for "
			     "what stayed the same: see --absolute.",
			     diff_words_change(&comparison->whole).text)
			    .text);
	for (size_t i = 0; i < comparison->notes.count; i++)
		say(context, comparison->notes.items[i]);
}

static void say_on_focus(const struct comparison *comparison,
			 void (*say)(void *context, const char *text), void *context)
{
	const struct change *focus = &comparison->focus;
	double limit = comparison->options.limit;

	say(context, words_of("%s the limit of %g%%: the focus, %s, is %s.",
			      comparison->regressions ? "Past" : "No regression past", 100 * limit,
			      comparison->focus_alternates ? "against the work between its turns"
			      : comparison->focus_is_ratio ? "against the rest of a run"
							   : "by its weight in a run",
			      diff_words_verdict(focus).text)
			     .text);
	if (!comparison->regressions && focus->noise > limit * focus->before)
		say(context, "The noise is larger than the limit, so a regression could pass "
			     "unseen. Give more runs, or longer ones.");
}

static void say_regressions(const struct comparison *comparison,
			    void (*say)(void *context, const char *text), void *context)
{
	size_t named = 0;
	char text[1024];

	if (comparison->options.absolute && comparison_exceeds(comparison, &comparison->whole))
		say(context,
		    words_of("  a run as a whole: %s", diff_words_verdict(&comparison->whole).text)
			    .text);
	for (size_t i = 0; i < comparison->functions.count && named < NAMED_REGRESSIONS; i++) {
		const struct compared_function *function = &comparison->functions.items[i];
		const struct change *change = comparison_regressed(comparison, function);

		if (!change)
			continue;
		snprintf(text, sizeof(text), "  %.*s: %s %s%s",
			 words_prefix_size(function->label->text, NAME_WIDTH),
			 function->label->text, change == &function->self ? "self" : "total",
			 diff_words_verdict(change).text,
			 comparison->options.absolute || !change->before
				 ? ""
				 : words_of("; %+.1f%% against the rest",
					    100 * comparison_rise(comparison, change))
					   .text);
		say(context, text);
		named++;
	}
}

/* The functions that rose past the limit, but within their noise. */
static size_t count_doubtful(const struct comparison *comparison)
{
	size_t count = 0;

	for (size_t i = 0; i < comparison->functions.count; i++) {
		const struct change *change =
			compared_change(&comparison->functions.items[i], comparison->options.order);

		count += isfinite(change->noise) && !change_stands_out(change) &&
			 change_relative(change) > comparison->options.limit;
	}
	return count;
}

void diff_each_verdict(const struct comparison *comparison,
		       void (*say)(void *context, const char *text), void *context)
{
	double percent = 100 * comparison->options.limit;
	size_t doubtful = count_doubtful(comparison);

	if (percent < 0)
		return;
	if (comparison->options.focused) {
		say_on_focus(comparison, say, context);
	} else if (comparison->regressions) {
		say(context, words_of("Past the limit of %g%%: %s, led by", percent,
				      words_counted(comparison->regressions, "regression").text)
				     .text);
		say_regressions(comparison, say, context);
	} else {
		say(context, words_of("No regression past the limit of %g%%.", percent).text);
		if (doubtful)
			say(context,
			    words_of("%s rose by more, but within the noise. More runs, or "
				     "--focus, can tell smaller changes.",
				     words_counted(doubtful, "function").text)
				    .text);
	}
}
