/* A differential flame graph. A frame is as wide as both sides together. */
#include "formats/diff.h"

#include "formats/flame_graph.h"

#include <math.h>

/* Orange and blue stay apart under every common kind of colour blindness. Marks repeat them. */
static const struct direction {
	const char *mark;
	uint8_t faint[3], strong[3];
} more = { "\u25b2", { 0xfd, 0xcf, 0x9b }, { 0xf2, 0x7e, 0x1b } },
  less = { "\u25bc", { 0xb5, 0xd7, 0xf2 }, { 0x4a, 0x9b, 0xe0 } };

#define NOISE_COLOUR "#e6e6e6"

static struct flame_change describe(const void *source, size_t frame)
{
	const struct comparison *comparison = source;
	const struct compared_node *node = frame ? &comparison->nodes.items[frame - 1] : NULL;
	bool self = node && comparison->options.order == ORDER_BY_SELF;
	const struct change *change = self ? &node->self : node ? &node->total : &comparison->kept;
	const struct direction *direction = change->after > change->before ? &more : &less;
	struct flame_change look = { NOISE_COLOUR, "",
				     words_of("%s%s \u2192 %s: %s", self ? "self " : "",
					      diff_words_value(comparison, change->before).text,
					      diff_words_value(comparison, change->after).text,
					      diff_words_verdict(change).text) };
	double strength;

	if (!change_stands_out(change))
		return look;
	/* The strongest colour is for twice or half as much. */
	strength = sqrt(MIN(fabs(log2(change->after / change->before)), 1));
	look.mark = direction->mark;
	for (size_t i = 0; i < 3; i++)
		sprintf(look.colour + 1 + 2 * i, "%02x",
			(uint8_t)(direction->faint[i] +
				  strength * (direction->strong[i] - direction->faint[i])));
	return look;
}

static void each_note(const void *source, void (*say)(void *context, const char *text),
		      void *context)
{
	diff_each_verdict(source, say, context);
	diff_each_caveat(source, say, context);
}

int diff_svg(const struct diff_report *report, FILE *out, struct error *error)
{
	const struct comparison *comparison = report->comparison;
	const struct comparison_options *options = &comparison->options;
	char title[512], subtitle[1024];
	struct call_tree tree;
	const struct flame_graph graph = {
		.tree = &tree,
		.title = report->title ?: title,
		.subtitle = subtitle,
		.hanging = options->shape.reverse,
		.legend = { { "\u25b2 more", "#f7a04e" },
			    { "\u25bc less", "#7ab6e8" },
			    { "within the noise", NOISE_COLOUR } },
		.legend_count = 3,
		.each_note = each_note,
		.source = comparison,
		.change = describe,
	};
	int result;

	snprintf(title, sizeof(title), "%s \u2192 %s",
		 diff_words_side(comparison, SIDE_BEFORE).text,
		 diff_words_side(comparison, SIDE_AFTER).text);
	snprintf(subtitle, sizeof(subtitle),
		 "%.*s, %s, coloured by %s \u00b7 a run: %s \u2192 %s \u00b7 widths are of both "
		 "sides "
		 "together%s",
		 words_prefix_size(comparison->metric, 40), comparison->metric,
		 options->absolute ? "for each run" : "as a share",
		 options->order == ORDER_BY_SELF ? "self" : "total",
		 diff_words_weight(comparison, comparison->whole.before).text,
		 diff_words_weight(comparison, comparison->whole.after).text,
		 options->shape.reverse ? " \u00b7 merged from the leaf" : "");
	result = comparison_outline(comparison, &tree) ? flame_graph_write(&graph, out, error)
						       : error_no_memory(error);
	free(tree.nodes.items);
	return result;
}
