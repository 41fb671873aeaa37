#include "profile/filter.h"

#include "base/text.h"
#include "profile/containers.h"
#include "profile/metric.h"
#include "profile/waits.h"

enum {
	MATCHES_FOCUS = 1,
	MATCHES_IGNORE = 2,
	KERNEL_NAME_LIMIT = 15, /* bytes of a thread's name */
};

/* The tests' answers for each ID. */
struct verdicts {
	uint8_t *frames, *stacks;
	bool *threads;
};

int filter_add_ids(struct hash_map *ids, const char *list, struct error *error)
{
	AUTO_FREE char *copy = strdup(list);
	char *rest = copy;
	uint64_t id;

	if (!copy)
		return error_no_memory(error);
	for (char *word; (word = strsep(&rest, ","));) {
		if (!text_to_number(word, 0, UINT32_MAX, &id))
			return error_set(error, -EINVAL,
					 "\"%s\" is not a list of IDs such as 120,121.", list);
		if (!hash_map_put(ids, id, 1))
			return error_no_memory(error);
	}
	return 0;
}

int filter_add_pattern(struct filter_pattern **patterns, const char *text, struct error *error)
{
	struct filter_pattern *pattern = malloc(sizeof(*pattern));
	char cause[128];
	int result;

	if (!pattern)
		return error_no_memory(error);
	result = regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
	if (result) {
		regerror(result, &pattern->regex, cause, sizeof(cause));
		free(pattern);
		return error_set(error, -EINVAL, "\"%s\" is not a regular expression: %s.", text,
				 cause);
	}
	pattern->next = *patterns;
	*patterns = pattern;
	return 0;
}

static bool matches(const struct filter_pattern *pattern, const char *text)
{
	for (; pattern; pattern = pattern->next)
		if (regexec(&pattern->regex, text, 0, NULL, 0) == 0)
			return true;
	return false;
}

static bool is_named(const char *name, const char *wanted)
{
	char kept[KERNEL_NAME_LIMIT + 1];

	/* The kernel may cut within a character, whose remains were then cleaned. */
	snprintf(kept, sizeof(kept), "%.*s", KERNEL_NAME_LIMIT, wanted);
	text_sanitize(kept);
	return strcmp(name, wanted) == 0 || strcmp(name, kept) == 0;
}

static bool thread_passes(const struct filter *filter, const struct profile *profile, uint32_t id)
{
	const struct profile_thread *thread = &profile->threads.items[id];
	uint32_t pid = profile_process_of(profile, id)->process.pid;

	if ((filter->pids.count && !hash_map_get(&filter->pids, pid)) ||
	    (filter->tids.count && !hash_map_get(&filter->tids, thread->tid)))
		return false;
	for (size_t i = 0; i < filter->names.count; i++)
		if (is_named(thread->process_name, filter->names.items[i]) ||
		    is_named(thread->name, filter->names.items[i]))
			return true;
	return !filter->names.count;
}

static bool judge(const struct filter *filter, bool lines, const struct profile *profile,
		  const struct verdicts *verdicts)
{
	for (size_t id = 0; id < profile->threads.count; id++)
		verdicts->threads[id] = thread_passes(filter, profile, id);
	for (size_t id = 0; id < profile->frames.count && (filter->focus || filter->ignore); id++) {
		AUTO_FREE char *text = profile_frame_text(&profile->frames.items[id], lines);

		if (!text)
			return false;
		verdicts->frames[id] = (matches(filter->focus, text) ? MATCHES_FOCUS : 0) |
				       (matches(filter->ignore, text) ? MATCHES_IGNORE : 0);
	}
	for (size_t id = 1; id < profile->stacks.count; id++) {
		struct stack_node node = profile->stacks.items[id];

		verdicts->stacks[id] = verdicts->stacks[node.parent] | verdicts->frames[node.frame];
	}
	return true;
}

static bool is_in_pods(const struct filter *filter, const struct container *container)
{
	for (size_t i = 0; i < filter->pods.count; i++)
		if (container_is_in_pod(container, filter->pods.items[i]))
			return true;
	return !filter->pods.count;
}

static int judge_containers(const struct filter *filter, struct profile *profile, bool *threads,
			    struct error *error)
{
	AUTO_FREE bool *chosen = calloc(profile->containers.count, sizeof(*chosen));
	int result = 0;

	if (!chosen)
		return error_no_memory(error);
	for (size_t i = 0; !result && i < filter->containers.count; i++)
		result = containers_select(profile, filter->containers.items[i], chosen, error);
	for (size_t id = 0; id < profile->containers.count; id++)
		chosen[id] = (chosen[id] || !filter->containers.count) &&
			     is_in_pods(filter, &profile->containers.items[id]);
	for (size_t id = 0; id < profile->threads.count; id++)
		threads[id] &= chosen[profile->threads.items[id].container];
	return result;
}

static bool passes(const struct filter *filter, const struct profile *profile, uint64_t time_ns,
		   unsigned matched)
{
	return time_ns >= profile->from_ns && time_ns < profile->to_ns &&
	       matched == (filter->focus ? MATCHES_FOCUS : 0);
}

static void remove_samples(const struct filter *filter, struct profile *profile,
			   const struct verdicts *verdicts)
{
	size_t kept = 0;

	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];

		if (verdicts->threads[sample->thread] &&
		    passes(filter, profile, sample->time_ns, verdicts->stacks[sample->stack]))
			profile->samples.items[kept++] = *sample;
	}
	profile->removed_samples += profile->samples.count - kept;
	profile->samples.count = kept;
}

static void remove_operations(const struct filter *filter, struct profile *profile,
			      const struct verdicts *verdicts)
{
	size_t kept = 0;

	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct attributed_operation *row = &profile->operations.items[i];
		const struct profile_operation *operation = &row->operation;
		uint32_t ranges = profile->launches.items[operation->launch].ranges;
		unsigned matched = verdicts->stacks[row->stack ?: PROFILE_NO_LAUNCH_STACK] |
				   verdicts->stacks[ranges] | verdicts->frames[operation->frame];

		if (verdicts->threads[operation->thread] &&
		    passes(filter, profile, operation->start_ns, matched))
			profile->operations.items[kept++] = *row;
		else
			profile->removed_gpu_ns += operation->duration_ns;
	}
	profile->operations.count = kept;
}

/* One stack can fill seconds of a trace, so only its part within the range is kept. */
static void clip_to_range(struct profile *profile, struct weighted_sample *sample)
{
	struct profile_metric *metric = &profile->metrics.items[sample->metric];
	uint64_t start_ns = MAX(sample->time_ns, profile->from_ns);
	uint64_t end_ns = MIN(sample->time_ns + sample->weight, profile->to_ns);

	if (start_ns >= end_ns || end_ns - start_ns == sample->weight ||
	    !(metric_is_host_time(profile, sample->metric) ||
	      metric_is_idle(profile, sample->metric)))
		return;
	metric->removed += sample->weight - (end_ns - start_ns);
	sample->time_ns = start_ns;
	sample->weight = end_ns - start_ns;
}

static void remove_weighted(const struct filter *filter, struct profile *profile,
			    const struct verdicts *verdicts)
{
	size_t kept = 0;

	for (size_t i = 0; i < profile->weighted.count; i++) {
		struct weighted_sample *sample = &profile->weighted.items[i];

		clip_to_range(profile, sample);
		if (verdicts->threads[sample->thread] &&
		    passes(filter, profile, sample->time_ns, verdicts->stacks[sample->stack]))
			profile->weighted.items[kept++] = *sample;
		else
			profile->metrics.items[sample->metric].removed += sample->weight;
	}
	profile->weighted.count = kept;
}

static int set_range(const struct filter *filter, struct profile *profile, struct error *error)
{
	uint64_t start_ns, end_ns;

	if (profile->is_history)
		return 0;
	for (size_t i = 0; i < profile->weighted.count && (filter->from.kind || filter->to.kind);
	     i++)
		if (!profile->weighted.items[i].time_ns)
			return error_set(error, -EINVAL,
					 "--from and --to need times, and some of the imported "
					 "samples have none.");
	profile_span(profile, &start_ns, &end_ns);
	if (filter->from.kind)
		profile->from_ns = moment_resolve(&filter->from, start_ns, end_ns);
	if (filter->to.kind)
		profile->to_ns = moment_resolve(&filter->to, start_ns, end_ns);
	if (profile->from_ns >= profile->to_ns)
		return error_set(error, -EINVAL, "--from must come before --to.");
	return 0;
}

/* Whether a thread is active is judged within the range, before anything is removed. */
static bool judge_waits(const struct filter *filter, struct profile *profile, bool *threads)
{
	AUTO_FREE bool *active = filter->active ? waits_find_active(profile) : NULL;

	if (profile->tasks_filtered && !waits_hide_wakers(profile, threads))
		return false;
	for (size_t id = 0; active && id < profile->threads.count; id++)
		threads[id] &= active[id];
	return active || !filter->active;
}

int filter_apply(const struct filter *filter, bool lines, struct profile *profile,
		 struct error *error)
{
	AUTO_FREE uint8_t *frames = calloc(profile->frames.count, sizeof(*frames));
	AUTO_FREE uint8_t *stacks = calloc(profile->stacks.count, sizeof(*stacks));
	AUTO_FREE bool *threads = calloc(profile->threads.count, sizeof(*threads));
	const struct verdicts verdicts = { frames, stacks, threads };
	bool of_tasks = filter->pids.count || filter->tids.count || filter->names.count ||
			filter->containers.count || filter->pods.count;
	int result;

	if (!of_tasks && !filter->focus && !filter->ignore && !filter->from.kind &&
	    !filter->to.kind && !filter->active)
		return 0;
	if (!frames || !stacks || !threads || !judge(filter, lines, profile, &verdicts))
		return error_no_memory(error);
	result = judge_containers(filter, profile, threads, error)
			 ?: set_range(filter, profile, error);
	if (result)
		return result;
	profile->filtered = true;
	profile->tasks_filtered |= of_tasks;
	profile_narrow_losses(profile);
	if (!judge_waits(filter, profile, threads))
		return error_no_memory(error);
	waits_filter(profile, threads, stacks, filter->focus ? MATCHES_FOCUS : 0);
	remove_samples(filter, profile, &verdicts);
	remove_operations(filter, profile, &verdicts);
	remove_weighted(filter, profile, &verdicts);
	return 0;
}

static void free_patterns(struct filter_pattern *pattern)
{
	for (struct filter_pattern *next; pattern; pattern = next) {
		next = pattern->next;
		regfree(&pattern->regex);
		free(pattern);
	}
}

void filter_clear(struct filter *filter)
{
	hash_map_clear(&filter->pids);
	hash_map_clear(&filter->tids);
	free(filter->names.items);
	free(filter->containers.items);
	free(filter->pods.items);
	free_patterns(filter->focus);
	free_patterns(filter->ignore);
	*filter = (struct filter){ 0 };
}
