/* Draws a call tree as an interactive SVG. What it means is up to the caller. */
#pragma once

#include "formats/words.h"

/* How one frame of a differential graph looks. */
struct flame_change {
	char colour[8];
	const char *mark; /* before its name */
	struct words figures;
};

struct flame_key {
	const char *text;
	char colour[8];
};

/* Texts are clean. */
struct flame_graph {
	const struct call_tree *tree;
	const char *title, *subtitle;
	bool hanging;
	struct flame_key legend[8];
	size_t legend_count;

	/* Gives the sentences under the picture. */
	void (*each_note)(const void *source, void (*say)(void *context, const char *text),
			  void *context);
	const void *source;

	/* Either the weights' metric and a colour for each label... */
	const struct profile_metric *metric;
	struct words (*colour)(const struct call_label *label);
	/* ...or each frame's change. Frames count from 1, in the tree's order, and 0 is the whole.
	 */
	struct flame_change (*change)(const void *source, size_t frame);
};

int flame_graph_write(const struct flame_graph *graph, FILE *out, struct error *error);
