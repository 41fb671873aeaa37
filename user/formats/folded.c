/* Folded stacks: a sorted line for each stack, with its frames root first and then its weight. */
#include "formats/formats.h"

#include "formats/diff.h"

#include <ctype.h>

#define SIZE_LIMIT (UINT64_C(2) << 30)

struct line {
	const char *stack;
	size_t node;
};

struct folder {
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
		struct line line = { .node = i };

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

/* Different names may have been spelled alike, and such lines are summed. */
static bool is_last_of_stack(const struct folder *folder, size_t at)
{
	return at + 1 == folder->lines.count ||
	       compare_lines(&folder->lines.items[at], &folder->lines.items[at + 1]);
}

static int fold(struct folder *folder, struct error *error)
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
	if (folder->lines.count)
		qsort(folder->lines.items, folder->lines.count, sizeof(struct line), compare_lines);
	return 0;
}

static void clear_lines(struct folder *folder)
{
	arena_clear(&folder->arena);
	free(folder->names);
	free(folder->ends);
	free(folder->lines.items);
}

int format_folded(const struct report *report, FILE *out, struct error *error)
{
	struct folder folder = { 0 };
	int result = call_tree_build(report->profile, &report->shape, &folder.tree, error)
			     ?: fold(&folder, error);
	uint64_t weight = 0;

	for (size_t i = 0; i < folder.lines.count && !result; i++) {
		weight += folder.tree.nodes.items[folder.lines.items[i].node].self;
		if (!is_last_of_stack(&folder, i))
			continue;
		fprintf(out, "%s %s\n", folder.lines.items[i].stack,
			words_weight_exact(weight, report_metric(report)).text);
		weight = 0;
	}
	call_tree_clear(&folder.tree);
	clear_lines(&folder);
	return result;
}

/* A mean over runs has a fraction, and rounding it would lose the many rare stacks. */
static struct words spell_mean(double weight)
{
	struct words result = words_of("%.4f", weight);
	char *end = result.text + strlen(result.text);

	while (end[-1] == '0')
		end--;
	end[end[-1] == '.' ? -1 : 0] = '\0';
	return result;
}

int diff_folded(const struct diff_report *report, FILE *out, struct error *error)
{
	const struct comparison *comparison = report->comparison;
	double scale = comparison->options.absolute ? 1 : comparison->whole.after;
	double before = 0, after = 0;
	struct folder folder = { 0 };
	int result = comparison_outline(comparison, &folder.tree) ? fold(&folder, error)
								  : error_no_memory(error);

	for (size_t i = 0; i < folder.lines.count && !result; i++) {
		before += comparison->nodes.items[folder.lines.items[i].node].self.before;
		after += comparison->nodes.items[folder.lines.items[i].node].self.after;
		if (!is_last_of_stack(&folder, i))
			continue;
		fprintf(out, "%s %s %s\n", folder.lines.items[i].stack,
			spell_mean(before * scale).text, spell_mean(after * scale).text);
		before = after = 0;
	}
	free(folder.tree.nodes.items);
	clear_lines(&folder);
	return result;
}
