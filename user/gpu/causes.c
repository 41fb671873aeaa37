/*
 * Every stack is under main, and few share a leaf, so a cause lies between: a frame gives way to
 * its large callees if they explain half of it. The insides of a library that the program calls
 * are not split up, since its author can change only the call.
 */
#include "gpu/causes.h"

#include "base/common.h"

enum {
	LARGE_PERCENT = 8, /* of the idle time: a callee that may be a cause */
	LEAST_PERCENT = 1, /* a part that is worth a line */
	SHOWN_OWN = 2,
	SHOWN_LAST = 2,
};

struct node {
	uint64_t total_ns, witnesses;
	uint64_t explained_ns; /* by the causes below it */
	const char *name;
	uint32_t frame, heaviest_child;
	enum idle_part part;
	bool is_own, is_code, under_own, under_python;
	bool is_open; /* its callees stand in for it */
};

/* Where a stack of the profile lies in the tree. */
struct place {
	uint64_t self_ns;
	uint32_t node;
	uint32_t anchor; /* the innermost node that is not native code */
	bool is_used;
};

struct tree {
	const struct profile *profile;
	struct verdict *verdict;
	struct place *places;
	bool *threads; /* those with idle time that the filters kept */
	struct interner names;
	struct stack_tree shape;
	ARRAY(struct node) nodes; /* by ID */
};

static void weigh_stacks(struct tree *tree)
{
	const struct profile *profile = tree->profile;

	for (size_t i = 0; i < profile->weighted.count; i++) {
		const struct weighted_sample *event = &profile->weighted.items[i];

		if (event->metric != profile->idle_metric)
			continue;
		tree->places[event->stack].self_ns += event->weight;
		tree->places[event->stack].is_used = tree->threads[event->thread] = true;
	}
	for (size_t id = profile->stacks.count; --id;)
		tree->places[profile->stacks.items[id].parent].is_used |= tree->places[id].is_used;
}

static bool is_library(const char *file)
{
	/* A trace gives the paths of libraries from their package on. */
	static const char *const signs[] = { "/lib/python", "/lib64/python", "-packages/",
					     "<frozen " };
	static const char *const starts[] = { "torch/",		  "threading.py",  "queue.py",
					      "multiprocessing/", "contextlib.py", "selectors.py" };

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (strstr(file, signs[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(file, starts[i]))
			return true;
	return false;
}

static bool is_own(const struct tree *tree, const struct profile_frame *frame)
{
	const char *module = path_name(tree->profile->modules.items[frame->module].path);

	if (frame->kind == FRAME_PYTHON)
		return frame->file && !is_library(frame->file);
	if (frame->kind == FRAME_NATIVE || frame->kind == FRAME_INLINED)
		return *module && *module != '[' && !strstr(module, ".so");
	return frame->kind == FRAME_JIT;
}

static bool is_native(const struct profile_frame *frame)
{
	return frame->kind == FRAME_NATIVE || frame->kind == FRAME_INLINED;
}

static bool is_layer(const struct profile_frame *frame)
{
	return starts_with(frame->name, "nn.Module: ");
}

/* A trace numbers each layer, as in "nn.Module: Attention_12", which would split a cause up. */
static const char *find_name(struct tree *tree, const struct profile_frame *frame)
{
	const char *number = is_layer(frame) ? strrchr(frame->name, '_') : NULL;
	struct interner *names = &tree->verdict->names;
	uint32_t id;

	if (!number || number[1 + strspn(number + 1, "0123456789")])
		return frame->name;
	id = interner_add(names, frame->name, number - frame->name, NULL);
	return id ? interner_get(names, id) : frame->name;
}

/* Frames that differ only in their line are one. Returns 0 if memory runs out. */
static uint32_t add_node(struct tree *tree, uint32_t parent, uint32_t frame_id)
{
	const struct profile_frame *frame = &tree->profile->frames.items[frame_id];
	const char *text = find_name(tree, frame);
	const uintptr_t key[] = { frame->kind, (uintptr_t)text,
				  frame->kind == FRAME_PYTHON ? (uintptr_t)frame->file : 0 };
	uint32_t name = interner_add(&tree->names, key, sizeof(key), NULL);
	uint32_t id = name ? stack_tree_child(&tree->shape, parent, name) : 0;
	const struct node above = tree->nodes.items[parent];
	struct node node = { .name = text, .frame = frame_id, .part = above.part };

	if (id != tree->nodes.count)
		return id;
	node.under_python = above.under_python || frame->kind == FRAME_PYTHON;
	node.is_own = is_own(tree, frame) && !(node.under_python && is_native(frame));
	node.is_code = frame->kind != FRAME_MARK;
	node.under_own = above.under_own || node.is_own;
	return array_push(&tree->nodes, node) ? id : 0;
}

static bool says_nothing(const struct profile_frame *frame)
{
	return frame->kind == FRAME_KERNEL || profile_is_truncation(frame) ||
	       (frame->kind == FRAME_MARK && strcmp(frame->name, MARK_RECOVERED) == 0);
}

/* Native frames that lead on to Python are the interpreter's, and are left out. */
static bool place_stacks(struct tree *tree)
{
	const struct profile *profile = tree->profile;

	for (size_t id = 1; id < profile->stacks.count; id++) {
		struct stack_node stack = profile->stacks.items[id];
		const struct profile_frame *frame = &profile->frames.items[stack.frame];
		struct place *place = &tree->places[id];

		if (!place->is_used)
			continue;
		place->node = tree->places[stack.parent].node;
		place->anchor = tree->places[stack.parent].anchor;
		if (!says_nothing(frame)) {
			place->node = add_node(
				tree, frame->kind == FRAME_PYTHON ? place->anchor : place->node,
				stack.frame);
			if (!place->node)
				return false;
			place->anchor = is_native(frame) ? place->anchor : place->node;
		}
		for (enum idle_part part = 0; part < IDLE_PARTS; part++)
			if (id == tree->verdict->idle->parts[part])
				tree->nodes.items[place->node].part = part;
		tree->nodes.items[place->node].total_ns += place->self_ns;
	}
	return true;
}

static void count_witnesses(struct tree *tree)
{
	const struct profile *profile = tree->profile;
	const struct idle *idle = tree->verdict->idle;

	for (size_t i = 0; i < idle->witnesses.count; i++) {
		const struct idle_witness *witness = &idle->witnesses.items[i];
		const struct place *place = &tree->places[witness->stack];

		if (place->self_ns && tree->threads[witness->thread] &&
		    witness->time_ns >= profile->from_ns && witness->time_ns < profile->to_ns)
			tree->nodes.items[place->node].witnesses++;
	}
}

static uint32_t parent_of(const struct tree *tree, uint32_t id)
{
	return stack_tree_node(&tree->shape, id).parent;
}

static void sum_up(struct tree *tree)
{
	const struct idle *idle = tree->verdict->idle;
	struct node *nodes = tree->nodes.items;

	for (size_t id = tree->nodes.count; --id;) {
		struct node *node = &nodes[id], *parent = &nodes[parent_of(tree, id)];

		parent->total_ns += node->total_ns;
		parent->witnesses += node->witnesses;
		if (!parent->heaviest_child ||
		    node->total_ns > nodes[parent->heaviest_child].total_ns)
			parent->heaviest_child = id;
		if (parent == nodes)
			tree->verdict->parts_ns[node->part] += node->total_ns;
		for (enum idle_blank blank = 0; blank < IDLE_BLANKS; blank++)
			if (node->frame == tree->profile->stacks.items[idle->blanks[blank]].frame)
				tree->verdict->blanks_ns[blank] += node->total_ns;
	}
	tree->verdict->kept_ns = nodes[0].total_ns;
	tree->verdict->witnesses = nodes[0].witnesses;
}

static bool is_large(const struct tree *tree, uint32_t id)
{
	return tree->nodes.items[id].total_ns >=
	       tree->verdict->kept_ns / 100 * (parent_of(tree, id) ? LARGE_PERCENT : LEAST_PERCENT);
}

/* Or lead to one, as a library's frame may that calls the program back. */
static bool may_be_cause(const struct tree *tree, uint32_t id)
{
	const struct node *node = &tree->nodes.items[id];
	const struct profile_frame *frame = &tree->profile->frames.items[node->frame];

	if (!is_large(tree, id) || frame->kind == FRAME_DEVICE)
		return false;
	/* A wait's state says no more than its caller does. */
	if (frame->kind == FRAME_MARK && !node->heaviest_child &&
	    tree->nodes.items[parent_of(tree, id)].is_code)
		return false;
	return node->is_open || !is_native(frame) || node->is_own ||
	       !(node->under_python || node->under_own);
}

static void weigh_causes(struct tree *tree)
{
	for (size_t id = tree->nodes.count; --id;) {
		struct node *node = &tree->nodes.items[id];

		node->is_open = node->explained_ns > (node->total_ns - 1) / 2;
		if (!may_be_cause(tree, id))
			continue;
		tree->nodes.items[parent_of(tree, id)].explained_ns +=
			node->is_open ? node->explained_ns : node->total_ns;
	}
}

/* The program's last frames, what they called, and where that ended. */
static void choose_shown(struct verdict_cause *cause)
{
	struct cause_frame *frames = cause->frames.items;
	size_t count = cause->frames.count, own = 0, last = 0;
	bool has_python = false, in_forward = false;

	for (size_t i = count; i-- && own < SHOWN_OWN;) {
		/* Every layer's function is named forward. */
		if (!frames[i].is_own && !(in_forward && is_layer(&frames[i].frame)))
			continue;
		in_forward = strcmp(frames[i].frame.name, "forward") == 0;
		frames[i].is_shown = true;
		if (!own++ && i + 1 < count)
			frames[i + 1].is_shown = true;
	}
	/* A trace without Python frames has annotations to tell its operators apart. */
	for (size_t i = count; i-- && !own;) {
		if (frames[i].frame.kind == FRAME_RANGE) {
			frames[i].is_shown = true;
			break;
		}
	}
	for (size_t i = count; i-- && !frames[i].is_own;)
		has_python |= frames[i].frame.kind == FRAME_PYTHON;
	for (size_t i = count; i-- && !frames[i].is_own && last < SHOWN_LAST + !own;) {
		enum frame_kind kind = frames[i].frame.kind;

		if (own && (has_python ? kind != FRAME_PYTHON : is_native(&frames[i].frame)))
			continue;
		frames[i].is_shown = true;
		last++;
	}
}

static bool describe(const struct tree *tree, uint32_t id, struct verdict_cause *cause)
{
	const struct node *nodes = tree->nodes.items;
	uint32_t leaf = id;
	size_t count = 0;

	cause->part = nodes[id].part;
	cause->total_ns = nodes[id].total_ns;
	cause->witnesses = nodes[id].witnesses;
	while (nodes[leaf].heaviest_child &&
	       nodes[nodes[leaf].heaviest_child].total_ns > cause->total_ns - cause->total_ns / 10)
		leaf = nodes[leaf].heaviest_child;
	for (uint32_t at = leaf; parent_of(tree, at); at = parent_of(tree, at)) {
		count++;
		cause->depth += at <= id;
	}
	if (!array_reserve(&cause->frames, count))
		return false;
	cause->frames.count = count;
	for (uint32_t at = leaf; count--; at = parent_of(tree, at)) {
		cause->frames.items[count] = (struct cause_frame){
			.frame = tree->profile->frames.items[nodes[at].frame],
			.is_own = nodes[at].is_own,
		};
		cause->frames.items[count].frame.name = nodes[at].name;
	}
	choose_shown(cause);
	return true;
}

static size_t next_shown(const struct verdict_cause *cause, size_t from)
{
	while (from < cause->frames.count && !cause->frames.items[from].is_shown)
		from++;
	return from;
}

static bool read_alike(const struct verdict_cause *a, const struct verdict_cause *b)
{
	size_t i = next_shown(a, 0), j = next_shown(b, 0);

	while (i < a->frames.count && j < b->frames.count &&
	       a->frames.items[i].frame.name == b->frames.items[j].frame.name) {
		i = next_shown(a, i + 1);
		j = next_shown(b, j + 1);
	}
	return a->part == b->part && i == a->frames.count && j == b->frames.count;
}

/* Two causes that would read the same also show the frames at which they part. */
static void tell_apart(struct verdict_cause *a, struct verdict_cause *b)
{
	if (!read_alike(a, b))
		return;
	for (size_t i = 0; i < MIN(a->frames.count, b->frames.count); i++) {
		if (a->frames.items[i].frame.name != b->frames.items[i].frame.name) {
			a->frames.items[i].is_shown = b->frames.items[i].is_shown = true;
			return;
		}
	}
}

static bool choose_causes(struct tree *tree)
{
	struct verdict *verdict = tree->verdict;
	struct node *nodes = tree->nodes.items;
	uint32_t chosen[VERDICT_CAUSES_MOST + 1];
	size_t count = 0;

	nodes[0].is_open = true;
	for (size_t id = 1; id < tree->nodes.count; id++) {
		bool is_reached = nodes[parent_of(tree, id)].is_open && may_be_cause(tree, id);
		size_t at = count;

		nodes[id].is_open &= is_reached;
		if (!is_reached || nodes[id].is_open)
			continue;
		for (; at && nodes[chosen[at - 1]].total_ns < nodes[id].total_ns; at--)
			chosen[at] = chosen[at - 1];
		chosen[at] = id;
		count = MIN(count + 1, VERDICT_CAUSES_MOST);
	}
	for (size_t i = 0; i < count; i++)
		if (!describe(tree, chosen[i], &verdict->causes[verdict->cause_count++]))
			return false;
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			tell_apart(&verdict->causes[j], &verdict->causes[i]);
	return true;
}

bool causes_find(const struct profile *profile, struct verdict *verdict)
{
	AUTO_FREE struct place *places = calloc(profile->stacks.count, sizeof(*places));
	AUTO_FREE bool *threads = calloc(profile->threads.count, sizeof(*threads));
	struct tree tree = {
		.profile = profile, .verdict = verdict, .places = places, .threads = threads
	};
	bool done = places && threads && array_push(&tree.nodes, (struct node){ 0 });

	if (done) {
		weigh_stacks(&tree);
		done = place_stacks(&tree);
	}
	if (done) {
		count_witnesses(&tree);
		sum_up(&tree);
		weigh_causes(&tree);
		done = choose_causes(&tree);
	}
	interner_clear(&tree.names);
	stack_tree_clear(&tree.shape);
	free(tree.nodes.items);
	return done;
}
