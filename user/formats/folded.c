/* Folded stacks: a sorted line for each stack, with its frames root first and then its weight. */
#include "formats/formats.h"

#include "formats/words.h"

#include <ctype.h>

#define SIZE_LIMIT (UINT64_C(2) << 30)

struct line {
	const char *stack;
	uint64_t weight;
};

struct folder {
	const struct profile_metric *metric;
	struct call_tree tree;
	struct arena arena;
	const char **names; /* by label */
	size_t *ends;	    /* of the current stack's text, by depth */
	ARRAY(struct line) lines;
};

static const char *suffix(const struct call_label *label)
{
	static const char *const suffixes[] = {
		[FRAME_KERNEL] = "_[k]", [FRAME_JIT] = "_[j]",	  [FRAME_INLINED] = "_[i]",
		[FRAME_PYTHON] = "_[p]", [FRAME_DEVICE] = "_[g]", [FRAME_RANGE] = "_[n]",
	};

	return suffixes[label->kind] ?: "";
}

/* Readers take "worker 12 5" for a stack with two counts, as in a differential graph. */
static void join_last_number(char *name)
{
	char *space = strrchr(name, ' ');

	if (space && isdigit((unsigned char)space[1]) &&
	    !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
}

static bool spell_names(struct folder *folder)
{
	const struct call_tree *tree = &folder->tree;
	AUTO_FREE bool *ends_line = calloc(tree->labels.count + 1, sizeof(*ends_line));

	if (!ends_line)
		return false;
	for (size_t i = 0; i < tree->nodes.count; i++)
		ends_line[tree->nodes.items[i].label] |= tree->nodes.items[i].self != 0;
	for (size_t i = 0; i < tree->labels.count; i++) {
		const struct call_label *label = &tree->labels.items[i];
		char *name = arena_alloc(&folder->arena, strlen(label->text) + sizeof("_[k]"));

		if (!name)
			return false;
		stpcpy(stpcpy(name, label->text), suffix(label));
		for (char *semicolon = name; (semicolon = strchr(semicolon, ';'));)
			*semicolon = ':';
		if (ends_line[i])
			join_last_number(name);
		folder->names[i] = name;
	}
	return true;
}

/* Returns the size of all the stacks' texts, and of the longest. */
static uint64_t measure(const struct folder *folder, size_t *longest)
{
	uint64_t size = 0;

	*longest = 0;
	for (size_t i = 0; i < folder->tree.nodes.count; i++) {
		const struct call_node *node = &folder->tree.nodes.items[i];
		size_t end = folder->ends[node->depth] + strlen(folder->names[node->label]) + 1;

		folder->ends[node->depth + 1] = end;
		*longest = MAX(*longest, end);
		size += node->self ? end : 0;
	}
	return size;
}

static bool spell_lines(struct folder *folder, size_t longest)
{
	AUTO_FREE char *stack = malloc(longest + 1);

	for (size_t i = 0; i < folder->tree.nodes.count && stack; i++) {
		const struct call_node *node = &folder->tree.nodes.items[i];
		char *end = stpcpy(stack + folder->ends[node->depth], folder->names[node->label]);
		struct line line = { .weight = node->self };

		if (node->self) {
			line.stack = arena_copy(&folder->arena, stack, end - stack);
			if (!line.stack || !array_push(&folder->lines, line))
				return false;
		}
		*end++ = ';';
		folder->ends[node->depth + 1] = end - stack;
	}
	return stack;
}

static int compare_lines(const void *left, const void *right)
{
	return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

static void print_lines(struct line *lines, size_t count, const struct profile_metric *metric,
			FILE *out)
{
	if (count)
		qsort(lines, count, sizeof(*lines), compare_lines);
	for (size_t i = 0; i < count; i++) {
		/* Different names may have been spelled alike. */
		if (i + 1 < count && compare_lines(&lines[i], &lines[i + 1]) == 0)
			lines[i + 1].weight += lines[i].weight;
		else
			fprintf(out, "%s %s\n", lines[i].stack,
				words_weight_exact(lines[i].weight, metric).text);
	}
}

static int fold(struct folder *folder, FILE *out, struct error *error)
{
	size_t longest;

	folder->names = calloc(folder->tree.labels.count + 1, sizeof(*folder->names));
	folder->ends = calloc(folder->tree.height + 1, sizeof(*folder->ends));
	if (!folder->names || !folder->ends || !spell_names(folder))
		return error_no_memory(error);
	if (measure(folder, &longest) > SIZE_LIMIT)
		return error_set(error, -E2BIG,
				 "the folded stacks would take more than 2 GiB.\n"
				 "Narrow them with --focus, --comm, or --from and --to.");
	if (!spell_lines(folder, longest))
		return error_no_memory(error);
	print_lines(folder->lines.items, folder->lines.count, folder->metric, out);
	return 0;
}

int format_folded(const struct report *report, FILE *out, struct error *error)
{
	struct folder folder = { .metric = report_metric(report) };
	int result = call_tree_build(report->profile, &report->shape, &folder.tree, error)
			     ?: fold(&folder, out, error);

	call_tree_clear(&folder.tree);
	arena_clear(&folder.arena);
	free(folder.names);
	free(folder.ends);
	free(folder.lines.items);
	return result;
}
