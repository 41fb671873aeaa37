/* One metric of a profile, summed over stacks that read the same: what a flame graph draws. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* The most nodes in a tree. */
#define CALL_TREE_NODE_LIMIT 10000000

enum call_group {
	GROUP_HOST,
	GROUP_RANK,
	GROUP_POD,
	GROUP_CONTAINER,
	GROUP_PID,
	GROUP_THREAD,
	GROUP_DEVICE,
	GROUP_STREAM,
	GROUPS
};

struct call_shape {
	enum metric metric;
	enum call_group groups[GROUPS]; /* the root frames, outermost first */
	size_t group_count;
	bool reverse, lines;
	bool place_events; /* fill the tree's `event_nodes`; not with `reverse` */
};

struct call_label {
	const char *text;
	const char *module; /* its file's name; empty if it has none, or several */
	enum frame_kind kind;
	bool is_root; /* a group or a process, not a frame */
};

struct call_node {
	uint32_t label; /* an index */
	uint32_t depth; /* from 0 */
	uint64_t self, total;
};

struct call_tree {
	ARRAY(struct call_label) labels;
	ARRAY(struct call_node) nodes; /* each before its children, and those by name */
	uint32_t height;	       /* the number of depths */
	uint64_t total;
	/* For each event, in metric_walk's order: 1 + the index of its leaf, or 0 for none. */
	ARRAY(uint32_t) event_nodes;
	struct interner texts;
};

enum call_order {
	ORDER_BY_SELF,
	ORDER_BY_TOTAL,
};

/* What all the nodes with one label add up to. Recursion counts once. */
struct call_function {
	const struct call_label *label;
	uint64_t self, total;
};

/*
 * Samples of recordings with a lower rate are scaled to the highest. The tree points into
 * `profile`. Clear it even after a failure.
 */
int call_tree_build(const struct profile *profile, const struct call_shape *shape,
		    struct call_tree *tree, struct error *error);
void call_tree_clear(struct call_tree *tree);

/* Returns the frames' labels, the heaviest first, for the caller to free; or NULL. */
struct call_function *call_tree_functions(const struct call_tree *tree, enum call_order order,
					  size_t *count);
