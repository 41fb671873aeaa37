/* The verdict for a terminal. */
#include "formats/verdict_words.h"

static void print_line(void *out, const char *text)
{
	if (*text)
		fprintf(out, "%s\n", text);
}

static void print_remark(void *out, const char *text)
{
	fprintf(out, "  %s\n", text);
}

static void print_causes(const struct verdict *verdict, size_t most, FILE *out)
{
	for (size_t i = 0; i < MIN(verdict->cause_count, most); i++) {
		const struct verdict_cause *cause = &verdict->causes[i];
		char text[VERDICT_CAUSE_SIZE];

		verdict_spell_cause(cause, text);
		fprintf(out, "%8s %8s  %s: %s", words_share(cause->total_ns, verdict->kept_ns).text,
			words_duration(cause->total_ns).text, verdict_part_name(cause->part), text);
		if (cause->witnesses)
			fprintf(out, "  [%s]", verdict_on_witnesses(cause).text);
		fputs("\n", out);
	}
}

static void print_cell(uint64_t ns, struct time_budget time, FILE *out)
{
	fprintf(out, " %9s %6s", words_duration(ns).text,
		words_share(ns, budget_total_ns(time)).text);
}

static void print_ranks(const struct report *report, FILE *out)
{
	const struct verdict *verdict = report->verdict;
	size_t hidden = 0;

	fprintf(out, "\n%8s %16s %16s %16s\n", "Rank", "Compute", "Communication", "Idle");
	for (size_t i = 0; i < verdict->ranks.count; i++) {
		const struct verdict_rank *rank = &verdict->ranks.items[i];

		if (i >= report->top && !rank->is_straggler) {
			hidden++;
			continue;
		}
		fprintf(out, "%8.*s", words_prefix_size(rank->name, 40), rank->name);
		print_cell(rank->time.compute_ns, rank->time, out);
		print_cell(rank->time.communication_ns, rank->time, out);
		print_cell(rank->time.idle_ns, rank->time, out);
		fputs(rank->is_straggler ? "  <- straggler\n" : "\n", out);
	}
	if (hidden)
		fprintf(out, "  and %s more; --top sets how many are shown\n",
			words_count(hidden).text);
	print_line(out, verdict_on_stragglers(verdict).text);
}

void verdict_print(const struct report *report, FILE *out)
{
	if (!report_has_verdict(report))
		return;
	print_line(out, verdict_on_time(report->verdict).text);
	print_line(out, verdict_on_parts(report->verdict).text);
	print_causes(report->verdict, VERDICT_CAUSES_MOST, out);
	/* Under gpu-idle they are among the report's caveats. */
	if (report->shape.metric != report->profile->idle_metric)
		verdict_each_remark(report, false, print_remark, out);
	if (report->verdict->ranks.count)
		print_ranks(report, out);
	fputs("\n", out);
}

void verdict_print_brief(const struct report *report, FILE *out)
{
	if (!report_has_verdict(report))
		return;
	fprintf(out, "stackfuse: %s\n", verdict_on_time(report->verdict).text);
	print_causes(report->verdict, 3, out);
	if (report->shape.metric != report->profile->idle_metric)
		verdict_each_remark(report, false, print_remark, out);
	if (*verdict_on_stragglers(report->verdict).text)
		print_remark(out, verdict_on_stragglers(report->verdict).text);
}
