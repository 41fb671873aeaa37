#include "formats/verdict_words.h"

enum {
	NAME_WIDTH = 60, /* characters of one frame */
	NAMED_STRAGGLERS = 4,
	NOTABLE_PERCENT = 5,
};

const char *verdict_part_name(enum idle_part part)
{
	static const char *const names[IDLE_PARTS] = { "host late", "in the launch call", "queued",
						       "inside a graph", "unknown" };

	return names[part];
}

static void append(struct words *words, const char *text)
{
	size_t size = strlen(words->text);

	if (size + strlen(text) < sizeof(words->text))
		stpcpy(words->text + size, text);
}

struct words verdict_on_time(const struct verdict *verdict)
{
	const struct time_budget time = verdict->time;
	uint64_t total_ns = budget_total_ns(time);
	struct words result = words_of(
		"%s busy for %s of %s",
		verdict->devices.count == 1
			? "The GPU was"
			: words_of("The %s GPUs were", words_count(verdict->devices.count).text)
				  .text,
		words_share(budget_busy_ns(time), total_ns).text, words_duration(total_ns).text);

	if (time.communication_ns)
		append(&result,
		       words_of(" (%s of that in communication alone)",
				words_share(time.communication_ns, budget_busy_ns(time)).text)
			       .text);
	append(&result,
	       time.idle_ns ? words_of(", and idle for %s.", words_duration(time.idle_ns).text).text
			    : ".");
	return result;
}

struct words verdict_on_parts(const struct verdict *verdict)
{
	struct words result = { "Idle time:" };
	const char *comma = "";

	if (!verdict->kept_ns)
		return (struct words){ "" };
	if (verdict->kept_ns != verdict->time.idle_ns)
		result = words_of("The %s of it that the filters kept:",
				  words_duration(verdict->kept_ns).text);
	for (enum idle_part part = 0; part < IDLE_PARTS; part++) {
		if (!verdict->parts_ns[part])
			continue;
		append(&result,
		       words_of("%s %s %s", comma,
				words_share(verdict->parts_ns[part], verdict->kept_ns).text,
				verdict_part_name(part))
			       .text);
		comma = ",";
	}
	append(&result, ".");
	return result;
}

static double share_of(uint64_t part_ns, struct time_budget time)
{
	return (double)part_ns / budget_total_ns(time);
}

static struct words on_one_straggler(const struct verdict_rank *rank, struct time_budget typical)
{
	const struct time_budget own = rank->time;
	bool idles = share_of(own.idle_ns, own) - share_of(typical.idle_ns, typical) >
		     share_of(own.compute_ns, own) - share_of(typical.compute_ns, typical);

	return words_of(
		"The others wait for rank %.*s: it %s for %s of the time, and a typical rank for "
		"%s.",
		words_prefix_size(rank->name, 20), rank->name, idles ? "is idle" : "computes",
		words_share(idles ? own.idle_ns : own.compute_ns, budget_total_ns(own)).text,
		words_share(idles ? typical.idle_ns : typical.compute_ns, budget_total_ns(typical))
			.text);
}

struct words verdict_on_stragglers(const struct verdict *verdict)
{
	const struct verdict_rank *last = NULL;
	struct words result = { "The others wait for ranks" };
	size_t count = 0;

	for (size_t i = 0; i < verdict->ranks.count; i++) {
		if (!verdict->ranks.items[i].is_straggler)
			continue;
		last = &verdict->ranks.items[i];
		if (++count <= NAMED_STRAGGLERS)
			append(&result, words_of("%s %.*s", count > 1 ? "," : "",
						 words_prefix_size(last->name, 8), last->name)
						.text);
	}
	if (count < 2)
		return last ? on_one_straggler(last, verdict->typical) : (struct words){ "" };
	append(&result, count > NAMED_STRAGGLERS
				? words_of(" and %zu more.", count - NAMED_STRAGGLERS).text
				: ".");
	return result;
}

struct words verdict_on_witnesses(const struct verdict_cause *cause)
{
	return cause->witnesses ? words_counted(cause->witnesses, "sample") : (struct words){ "" };
}

void verdict_spell_cause(const struct verdict_cause *cause, char text[VERDICT_CAUSE_SIZE])
{
	char *end = stpcpy(text, "");
	bool skipped = false;

	for (size_t i = 0; i < cause->frames.count; i++) {
		AUTO_FREE char *name = NULL;
		int size;

		if (!cause->frames.items[i].is_shown) {
			skipped = true;
			continue;
		}
		name = profile_frame_text(&cause->frames.items[i].frame, false);
		if (!name || end - text > VERDICT_CAUSE_SIZE - 5 * NAME_WIDTH)
			break;
		if (end > text)
			end = stpcpy(end, skipped ? " > ... > " : " > ");
		size = words_prefix_size(name, NAME_WIDTH);
		end += sprintf(end, "%.*s%s", size, name, name[size] ? "..." : "");
		skipped = false;
	}
	if (end == text)
		stpcpy(text, cause->part == IDLE_UNKNOWN ? "(the launch was not recorded)"
							 : "(spread over many stacks)");
}

static bool is_notable(const struct verdict *verdict, uint64_t ns)
{
	return ns && ns >= verdict->kept_ns / 100 * NOTABLE_PERCENT;
}

static bool has_loss(const struct profile *profile, const char *prefix)
{
	for (size_t i = 0; i < profile->losses.count; i++)
		if (starts_with(profile->losses.items[i].name, prefix))
			return true;
	return false;
}

static bool lacks_work(const struct profile *profile)
{
	static const char *const causes[] = { "gpu_batch_",	    "gpu_missed",
					      "gpu_dropped",	    "gpu_broken_buffer",
					      "gpu_foreign_buffer", "gpu_untimed",
					      "gpu_misplaced" };

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (has_loss(profile, causes[i]))
			return true;
	return false;
}

void verdict_each_remark(const struct report *report, bool whole,
			 void (*say)(void *context, const char *text), void *context)
{
	const struct verdict *verdict = report->verdict;
	uint64_t off_ns = verdict->blanks_ns[IDLE_OFF_CPU];
	uint64_t estimated_ns = verdict->idle->estimated_ns;

	if (whole ? off_ns : is_notable(verdict, off_ns))
		say(context,
		    words_of("For %s of the idle time the launching thread was off the CPU. "
			     "Record with --wait to see what it waited for.",
			     words_share(off_ns, verdict->kept_ns).text)
			    .text);
	if (whole && verdict->witnesses)
		say(context, words_of("The stacks of %s of host-late time rest on %s.",
				      words_duration(verdict->parts_ns[IDLE_HOST_LATE]).text,
				      words_counted(verdict->witnesses, "sample").text)
				     .text);
	if (whole ? estimated_ns : is_notable(verdict, estimated_ns))
		say(context, words_of("The split between launch call and queue is estimated for %s "
				      "of idle time. --gpu-stacks all times every call.",
				      words_duration(estimated_ns).text)
				     .text);
	if (verdict->kept_ns && lacks_work(report->profile))
		say(context, "Some device work was lost, and its time counts as idle.");
	if (verdict->kept_ns && has_loss(report->profile, "gpu_bypassed"))
		say(context,
		    "Work that bypassed the OpenCL layer, if there was any, counts as idle.");
}

void verdict_each_caveat(const struct report *report, void (*say)(void *context, const char *text),
			 void *context)
{
	if (report_has_verdict(report) && report->shape.metric == report->profile->idle_metric)
		verdict_each_remark(report, true, say, context);
}

struct words verdict_on_emptiness(const struct report *report)
{
	struct report on_gpu = *report;

	if (report->verdict && report->verdict->idle->is_filtered_copy)
		return words_of("No idle time: a filtered copy may lack work that the devices did. "
				"Give the filters to the whole recording.");
	if (report->verdict && report->verdict->idle->is_known)
		return words_of("No idle time: the devices' work has no gaps.");
	on_gpu.shape.metric = METRIC_GPU;
	return words_on_emptiness(&on_gpu);
}
