/* The report for a terminal: a summary, then tables of processes, functions and device work. */
#include "formats/formats.h"

#include "formats/container_words.h"
#include "formats/text.h"
#include "formats/verdict.h"
#include "formats/wait_words.h"
#include "formats/words.h"

#include <sys/ioctl.h>

enum {
	BRIEF_ROWS = 5,
	BRIEF_NAME_WIDTH = 70,
	LISTED_SOURCES = 8,
	LEAST_NAME_WIDTH = 30,
};

static void print_caveat(void *out, const char *text)
{
	fprintf(out, "  %s\n", text);
}

static void print_hint(const struct report *report, FILE *out)
{
	if (*wait_words_hint(report).text)
		print_caveat(out, wait_words_hint(report).text);
}

static void print_sample_figures(const struct report *report, FILE *out)
{
	const struct totals *totals = report->totals;

	fprintf(out, "%s at %u Hz", words_counted(totals->samples, "sample").text,
		profile_rate_hz(report->profile));
	if (totals->samples)
		fprintf(out, " (%s of CPU time), %s whole stacks",
			words_duration(totals->cpu_ns).text,
			words_share(totals->whole_stacks, totals->samples).text);
}

static void print_gpu_figures(const struct totals *totals, FILE *out)
{
	fprintf(out, "%s in %s from %s\n", words_duration(totals->gpu_ns).text,
		words_counted(totals->operations, "operation").text,
		words_counted(totals->launches, "launch").text);
}

static void print_field(const char *name, const char *value, FILE *out)
{
	if (*value)
		fprintf(out, "%-9s%s\n", name, value);
}

static void print_host(const struct profile_source *source, FILE *out)
{
	if (source->rate_hz)
		fprintf(out, "Host     %s (Linux %s, %s)\n", source->host, source->kernel,
			words_counted(source->cpus, "CPU").text);
	else
		print_field("Host", source->host, out);
}

static bool has_timer(const struct profile *profile)
{
	for (size_t i = 0; i < profile->sources.count; i++)
		if (profile->sources.items[i].rate_hz)
			return true;
	return false;
}

/* An import may name no threads, or threads but not their processes. */
static void print_tasks(const struct report *report, FILE *out)
{
	const struct totals *totals = report->totals;

	if (totals->processes || has_timer(report->profile))
		fprintf(out, "Tasks    %s in %s\n", words_counted(totals->threads, "thread").text,
			words_counted(totals->processes, "process").text);
	else if (totals->threads)
		print_field("Tasks", words_counted(totals->threads, "thread").text, out);
}

static void print_head(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	const struct totals *totals = report->totals;

	if (report->title)
		fprintf(out, "%s\n\n", report->title);
	verdict_print(report, out);
	for (size_t i = 0; i < MIN(profile->sources.count, LISTED_SOURCES); i++) {
		const struct profile_source *source = &profile->sources.items[i];

		/* An agent that was started again with other options. */
		if (profile->is_history && i && source->target == source[-1].target &&
		    source->host == source[-1].host && source->kernel == source[-1].kernel)
			continue;
		if (profile->sources.count > 1 || !ends_with(source->command, source->target))
			print_field("Target", source->target, out);
		if (profile->sources.count == 1)
			print_field("Command", source->command, out);
		print_host(source, out);
	}
	if (profile->sources.count > LISTED_SOURCES)
		fprintf(out, "         and %s\n",
			words_counted(profile->sources.count - LISTED_SOURCES, "more recording")
				.text);
	for (size_t i = 0; i < profile->labels.count; i++)
		fprintf(out, "Label    %s=%s\n", profile->labels.items[i].key,
			profile->labels.items[i].value);
	print_field("Time", words_span(totals).text, out);
	print_tasks(report, out);
	if (has_timer(profile)) {
		fputs("CPU      ", out);
		print_sample_figures(report, out);
		fputs("\n", out);
	}
	print_field("Waits", wait_words_states(totals).text, out);
	if (report->shape.metric >= METRIC_FIRST_IMPORTED)
		print_field("Total", words_imported_total(report_metric(report)).text, out);
	if (totals->operations) {
		fputs("GPU      ", out);
		print_gpu_figures(totals, out);
	}
	words_each_caveat(report, print_caveat, out);
	print_hint(report, out);
}

static const char *weight_heading(const struct report *report)
{
	if (metric_is_idle(report->profile, report->shape.metric))
		return "Idle time";
	if (report->shape.metric >= METRIC_FIRST_IMPORTED)
		return "Weight";
	if (metric_has_waits(report->shape.metric))
		return "Time";
	return report->shape.metric == METRIC_CPU ? "Samples" : "GPU time";
}

static void print_rest(size_t count, size_t shown, FILE *out)
{
	if (count > shown)
		fprintf(out, "  and %s more; --top sets how many are shown\n",
			words_count(count - shown).text);
}

/* A process under its groups. */
struct root {
	uint64_t total;
	const char *names[GROUPS + 1];
	size_t depth, place;
};

static int compare_roots(const void *left, const void *right)
{
	const struct root *a = left, *b = right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return a->place < b->place ? -1 : 1;
}

static bool print_roots(const struct report *report, const struct call_tree *tree, FILE *out)
{
	const struct call_node *nodes = tree->nodes.items;
	ARRAY(struct root) roots = { 0 };
	struct root root = { 0 };

	for (size_t i = 0; i + 1 < tree->nodes.count; i++) {
		if (!tree->labels.items[nodes[i].label].is_root)
			continue;
		root.names[nodes[i].depth] = tree->labels.items[nodes[i].label].text;
		root.total = nodes[i].total;
		root.depth = nodes[i].depth;
		root.place = i;
		if (!tree->labels.items[nodes[i + 1].label].is_root && !array_push(&roots, root)) {
			free(roots.items);
			return false;
		}
	}
	if (roots.count > 1 || (roots.count && report->shape.group_count)) {
		qsort(roots.items, roots.count, sizeof(root), compare_roots);
		fprintf(out, "\n%7s %10s  Process\n", "Share", weight_heading(report));
		for (size_t i = 0; i < MIN(roots.count, report->top); i++) {
			root = roots.items[i];
			fprintf(out, "%7s %10s  ", words_share(root.total, tree->total).text,
				words_weight_cell(root.total, report_metric(report)).text);
			for (size_t depth = 0; depth <= root.depth; depth++)
				fprintf(out, "%s%s", root.names[depth],
					depth < root.depth ? " > " : "\n");
		}
		print_rest(roots.count, report->top, out);
	}
	free(roots.items);
	return true;
}

const char *text_origin(const struct call_label *label)
{
	static const char *const kinds[] = {
		[FRAME_KERNEL] = "kernel", [FRAME_JIT] = "JIT",	   [FRAME_INLINED] = "inlined",
		[FRAME_PYTHON] = "Python", [FRAME_DEVICE] = "GPU", [FRAME_RANGE] = "NVTX",
	};

	return kinds[label->kind] ?: label->module;
}

/* Templates make names of thousands of characters, which a terminal would wrap over the table. */
static size_t name_width(int taken, FILE *out)
{
	struct winsize window;

	if (ioctl(fileno(out), TIOCGWINSZ, &window) < 0 || !window.ws_col)
		return SIZE_MAX;
	return MAX(window.ws_col - taken, LEAST_NAME_WIDTH);
}

static void print_name(const char *name, size_t width, FILE *out)
{
	if (name[words_prefix_size(name, width)])
		fprintf(out, "%.*s...", words_prefix_size(name, width - strlen("...")), name);
	else
		fputs(name, out);
}

static void print_label(const struct call_label *label, size_t width, FILE *out)
{
	const char *where = text_origin(label);

	print_name(label->text, width, out);
	/* An address is spelled with its file's name already. */
	if (*where && !(starts_with(label->text, where) && label->text[strlen(where)] == '+'))
		fprintf(out, *where == '[' ? "  %s" : "  [%s]", where);
	fputs("\n", out);
}

void text_print_function(const struct call_label *label, int taken, FILE *out)
{
	print_label(label, name_width(taken + strlen("  []") + strlen(text_origin(label)), out),
		    out);
}

static void print_functions(const struct report *report, const struct call_tree *tree,
			    const struct call_function *functions, size_t count, FILE *out)
{
	const struct profile_metric *metric = report_metric(report);
	const char *unit = weight_heading(report);
	size_t rows = 0;

	for (const struct call_function *row = functions; row < functions + count; row++) {
		int taken;

		/* Device work has its own table, and would crowd its launchers out of this one. */
		if (row->label->kind == FRAME_DEVICE || ++rows > report->top)
			continue;
		if (rows == 1)
			fprintf(out, "\n%7s %10s %7s %10s  Function\n", "Self", unit, "Total",
				unit);
		taken = fprintf(out, "%7s %10s %7s %10s  ",
				words_share(row->self, tree->total).text,
				words_weight_cell(row->self, metric).text,
				words_share(row->total, tree->total).text,
				words_weight_cell(row->total, metric).text);
		text_print_function(row->label, taken, out);
	}
	print_rest(rows, report->top, out);
}

static void print_devices(const struct totals *totals, FILE *out)
{
	fprintf(out, "\n%7s %10s %10s  Device\n", "Busy", "Busy time", "Operations");
	for (size_t i = 0; i < totals->devices.count; i++) {
		const struct device_totals *device = &totals->devices.items[i];

		fprintf(out, "%7s %10s %10s  %s  %s\n",
			words_share(device->busy_ns, MAX(totals->duration_ns, device->busy_ns))
				.text,
			words_duration(device->busy_ns).text, words_count(device->operations).text,
			device->device->name, device->device->uuid);
	}
}

static void print_kernels(const struct report *report, FILE *out)
{
	const struct totals *totals = report->totals;

	fprintf(out, "\n%7s %10s %10s %9s %9s  Kernel or copy\n", "Share", "Total", "Count", "Mean",
		"Longest");
	for (size_t i = 0; i < MIN(totals->kernels.count, report->top); i++) {
		const struct kernel_totals *kernel = &totals->kernels.items[i];
		int taken = fprintf(out, "%7s %10s %10s %9s %9s  ",
				    words_share(kernel->total_ns, totals->gpu_ns).text,
				    words_duration(kernel->total_ns).text,
				    words_count(kernel->count).text,
				    words_duration(kernel->total_ns / kernel->count).text,
				    words_duration(kernel->longest_ns).text);

		print_name(kernel->name, name_width(taken, out), out);
		if (kernel->bytes)
			fprintf(out, "  [%s]", words_size(kernel->bytes).text);
		fputs("\n", out);
	}
	print_rest(totals->kernels.count, report->top, out);
}

static bool print_text(const struct report *report, const struct call_tree *tree,
		       const struct call_function *functions, size_t count, FILE *out)
{
	print_head(report, out);
	if (!container_words_print(report, weight_heading(report), out) ||
	    !print_roots(report, tree, out) || !wait_words_print_places(report, out))
		return false;
	print_functions(report, tree, functions, count, out);
	if (report->totals->operations) {
		print_devices(report->totals, out);
		print_kernels(report, out);
	}
	return true;
}

static bool print_brief(const struct report *report, const struct call_tree *tree,
			const struct call_function *functions, size_t count, FILE *out)
{
	const struct totals *totals = report->totals;

	fprintf(out, "stackfuse: recorded for %s: ", words_duration(totals->duration_ns).text);
	print_sample_figures(report, out);
	fputs("\n", out);
	words_each_caveat(report, print_caveat, out);
	for (size_t i = 0; i < MIN(count, BRIEF_ROWS) && functions[i].self; i++) {
		fprintf(out, "%8s  ", words_share(functions[i].self, tree->total).text);
		print_label(functions[i].label, BRIEF_NAME_WIDTH, out);
	}
	if (totals->waits.count)
		fprintf(out, "stackfuse: waits: %s\n", wait_words_states(totals).text);
	print_hint(report, out);
	if (!totals->operations)
		return true;
	fputs("stackfuse: GPU: ", out);
	print_gpu_figures(totals, out);
	for (size_t i = 0; i < MIN(totals->kernels.count, BRIEF_ROWS); i++) {
		fprintf(out, "%8s  ",
			words_share(totals->kernels.items[i].total_ns, totals->gpu_ns).text);
		print_name(totals->kernels.items[i].name, BRIEF_NAME_WIDTH, out);
		fputs("\n", out);
	}
	verdict_print_brief(report, out);
	return true;
}

static int print_with(__typeof__(print_text) *print, const struct report *report,
		      struct call_shape shape, FILE *out, struct error *error)
{
	AUTO_FREE struct call_function *functions = NULL;
	struct call_tree tree;
	size_t count;
	int result;

	shape.reverse = false;
	result = call_tree_build(report->profile, &shape, &tree, error);
	if (!result) {
		functions = call_tree_functions(&tree, report->order, &count);
		if (!functions || !print(report, &tree, functions, count, out))
			result = error_no_memory(error);
	}
	call_tree_clear(&tree);
	return result;
}

int format_text(const struct report *report, FILE *out, struct error *error)
{
	return print_with(print_text, report, report->shape, out, error);
}

int format_brief(const struct report *report, FILE *out, struct error *error)
{
	struct report brief = *report;

	brief.order = ORDER_BY_SELF;
	return print_with(print_brief, &brief, (struct call_shape){ .metric = METRIC_CPU }, out,
			  error);
}
