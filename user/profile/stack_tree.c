#include "profile/stack_tree.h"

#include "base/common.h"

uint32_t stack_tree_child(struct stack_tree *tree, uint32_t parent, uint32_t frame)
{
	uint64_t key = (uint64_t)parent << 32 | frame;
	uint32_t id = hash_map_get(&tree->ids, key);

	if (id)
		return id;
	id = tree->nodes.count + 1;
	if (!id || !array_reserve(&tree->nodes, 1) || !hash_map_put(&tree->ids, key, id))
		return 0;
	tree->nodes.items[tree->nodes.count++] = (struct stack_node){ parent, frame };
	return id;
}

void stack_tree_clear(struct stack_tree *tree)
{
	free(tree->nodes.items);
	hash_map_clear(&tree->ids);
	*tree = (struct stack_tree){ 0 };
}
