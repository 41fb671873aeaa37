#include "profile/graft.h"

#include "base/common.h"

#define ADDED_LIMIT 10000000

static uint64_t pair(uint32_t base, uint32_t other)
{
	return (uint64_t)base << 32 | other;
}

static uint32_t fail(struct grafter *grafter)
{
	grafter->out_of_memory = true;
	return 0;
}

static uint32_t add_node(struct grafter *grafter, uint32_t parent, uint32_t frame)
{
	if (grafter->out_of_memory ||
	    !array_push(&grafter->profile->stacks, (struct stack_node){ parent, frame }))
		return fail(grafter);
	return grafter->profile->stacks.count - 1;
}

static bool has_room(struct grafter *grafter, uint32_t base)
{
	while (grafter->depths.count <= base) {
		size_t id = grafter->depths.count;
		uint32_t parent = grafter->profile->stacks.items[id].parent;
		uint32_t depth = id ? grafter->depths.items[parent] + 1 : 0;

		if (!array_push(&grafter->depths, depth))
			return fail(grafter);
	}
	return grafter->depths.items[base] + 1 < PROFILE_DEPTH_LIMIT &&
	       grafter->children.count < ADDED_LIMIT;
}

uint32_t graft_mark(struct grafter *grafter, const char *name)
{
	struct profile *profile = grafter->profile;

	if (!array_push(&profile->frames,
			(struct profile_frame){ .kind = FRAME_MARK, .name = name }))
		return fail(grafter);
	return add_node(grafter, 0, profile->frames.count - 1);
}

uint32_t graft_frame(struct grafter *grafter, uint32_t base, uint32_t frame)
{
	uint32_t child = hash_map_get(&grafter->children, pair(base, frame));

	if (child)
		return child;
	if (!has_room(grafter, base)) {
		if (grafter->profile->stacks.items[base].frame == PROFILE_TRUNCATED)
			return base;
		frame = PROFILE_TRUNCATED;
		child = hash_map_get(&grafter->children, pair(base, frame));
	}
	child = child ?: add_node(grafter, base, frame);
	return child && hash_map_put(&grafter->children, pair(base, frame), child) ? child
										   : fail(grafter);
}

uint32_t graft_stack(struct grafter *grafter, uint32_t base, uint32_t stack)
{
	uint32_t node = 0;

	if (!base || grafter->out_of_memory)
		return grafter->out_of_memory ? 0 : stack;
	grafter->path.count = 0;
	for (; stack && !(node = hash_map_get(&grafter->grafts, pair(base, stack)));
	     stack = grafter->profile->stacks.items[stack].parent) {
		if (grafter->grafts.count >= ADDED_LIMIT)
			return graft_frame(grafter, base, PROFILE_TRUNCATED);
		if (!array_push(&grafter->path, stack))
			return fail(grafter);
	}
	node = node ?: base;
	while (grafter->path.count) {
		stack = grafter->path.items[--grafter->path.count];
		node = graft_frame(grafter, node, grafter->profile->stacks.items[stack].frame);
		if (!node || !hash_map_put(&grafter->grafts, pair(base, stack), node))
			return fail(grafter);
	}
	return node;
}

void grafter_clear(struct grafter *grafter)
{
	hash_map_clear(&grafter->children);
	hash_map_clear(&grafter->grafts);
	free(grafter->depths.items);
	free(grafter->path.items);
}
