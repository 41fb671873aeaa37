/* A timeline for Perfetto, in Chrome's JSON format. */
#include "formats/trace_events.h"

#include "base/clock.h"
#include "formats/words.h"

/* Perfetto's page holds a trace in the browser's memory, at several times its size. */
#define BROWSER_SIZE_LIMIT 500000000

/* Device work has tracks of its own, so under `gpu` the threads show whatever else there is. */
static uint32_t sampled_metric(const struct report *report)
{
	const struct profile *profile = report->profile;

	if (report->shape.metric != METRIC_GPU)
		return report->shape.metric;
	return !profile->samples.count && metric_stored_end(profile) > METRIC_FIRST_IMPORTED
		       ? METRIC_FIRST_IMPORTED
		       : METRIC_CPU;
}

/* A launch may come before the reported time, and a device's clock may err. */
static uint64_t find_origin_ns(const struct report *report, uint32_t metric)
{
	const struct profile *profile = report->profile;
	uint64_t origin_ns = report->totals->start_ns ?: UINT64_MAX;

	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);)
		origin_ns = MIN(origin_ns, walk.event.time_ns ?: UINT64_MAX);
	for (size_t i = 0; i < profile->waits.count; i++)
		origin_ns = MIN(origin_ns, profile->waits.items[i].start_ns);
	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct profile_operation *work = &profile->operations.items[i].operation;

		origin_ns = MIN(origin_ns, work->start_ns);
		if (work->launch)
			origin_ns = MIN(origin_ns, profile->launches.items[work->launch].start_ns);
	}
	for (size_t id = 1; id < profile->launches.count && !profile->filtered; id++)
		origin_ns = MIN(origin_ns, profile->launches.items[id].start_ns);
	return origin_ns == UINT64_MAX ? 0 : origin_ns - origin_ns % NS_PER_US;
}

static bool has_only_untimed_samples(const struct profile *profile, uint32_t metric)
{
	bool any = false;

	for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk); any = true)
		if (walk.event.time_ns)
			return false;
	return any && !profile->operations.count;
}

/* Before exec, a process bears its parent's name: name each track by its last sample. */
static void name_threads(struct trace *trace, uint32_t metric)
{
	const struct profile *profile = trace->report->profile;
	AUTO_FREE bool *sampled = calloc(profile->threads.count, sizeof(*sampled));

	trace->out_of_memory |= !sampled;
	for (struct metric_walk walk = metric_walk(profile, metric); sampled && metric_next(&walk);)
		sampled[walk.event.thread] |= walk.event.time_ns != 0;
	for (size_t id = profile->threads.count; sampled && id--;)
		if (sampled[id])
			trace_thread(trace, id);
}

int format_trace(const struct report *report, FILE *out, struct error *error)
{
	const struct profile *profile = report->profile;
	uint32_t metric = sampled_metric(report);
	struct trace trace;
	int result;

	if (has_only_untimed_samples(profile, metric))
		return error_set(error, -EINVAL,
				 "a trace needs times, and the imported samples have none.\n"
				 "The other formats can show them.");
	if (!trace_begin(&trace, report, find_origin_ns(report, metric), out))
		return error_no_memory(error);
	trace_note(&trace, report->title ?: "");
	if (profile->sources.count == 1)
		trace_note(&trace, profile_shared_text(profile, profile->sources.items[0].command));
	words_each_caveat(report, trace_note, &trace);
	name_threads(&trace, metric);
	result = trace_put_samples(&trace, metric, error);
	if (!result)
		trace_put_waits(&trace);
	if (!result)
		trace_put_gpu(&trace);
	if (trace.size > BROWSER_SIZE_LIMIT)
		trace_warn(&trace,
			   "The trace takes %s, which a browser may fail to open. Narrow it with "
			   "--from and --to, or give it to Perfetto's `trace_processor --httpd`.",
			   words_size(trace.size).text);
	trace_end(&trace);
	return result ?: trace.out_of_memory ? error_no_memory(error) : 0;
}
