#include "profile/metric.h"

#include "base/clock.h"

#define TOTAL_LIMIT (UINT64_C(1) << 62)

struct metric_walk metric_walk(const struct profile *profile, uint32_t metric)
{
	return (struct metric_walk){ .profile = profile,
				     .metric = metric,
				     .rate_hz = profile_rate_hz(profile),
				     .owed = 0x8000 };
}

static bool next_sample(struct metric_walk *walk)
{
	const struct profile *profile = walk->profile;
	const struct profile_sample *sample;
	uint32_t source;

	if (walk->next == profile->samples.count)
		return false;
	sample = &profile->samples.items[walk->next++];
	source = profile_process_of(profile, sample->thread)->source;
	walk->owed += ((uint64_t)walk->rate_hz << 16) /
		      (profile->sources.items[source].rate_hz ?: walk->rate_hz);
	walk->event = (struct metric_event){ .time_ns = sample->time_ns,
					     .weight = walk->owed >> 16,
					     .thread = sample->thread,
					     .stack = sample->stack };
	walk->owed &= 0xffff;
	return true;
}

static bool next_operation(struct metric_walk *walk)
{
	const struct attributed_operation *row;

	if (walk->next == walk->profile->operations.count)
		return false;
	row = &walk->profile->operations.items[walk->next++];
	walk->event = (struct metric_event){ .time_ns = row->operation.start_ns,
					     .weight = row->operation.duration_ns,
					     .thread = row->operation.thread,
					     .stack = row->stack ?: PROFILE_NO_LAUNCH_STACK,
					     .operation = row };
	return true;
}

static bool next_wait(struct metric_walk *walk)
{
	const struct profile *profile = walk->profile;
	size_t index = walk->next++;

	if (index < profile->waits.count) {
		const struct profile_wait *wait = &profile->waits.items[index];

		walk->event = (struct metric_event){ .time_ns = wait->start_ns,
						     .weight = wait->weight_ns,
						     .thread = wait->thread,
						     .stack = wait->stack,
						     .wait = wait };
		return true;
	}
	index -= profile->waits.count;
	if (walk->metric == METRIC_WALL && index < profile->samples.count) {
		const struct profile_sample *sample = &profile->samples.items[index];
		uint32_t source = profile_process_of(profile, sample->thread)->source;

		walk->event = (struct metric_event){
			.time_ns = sample->time_ns,
			.weight = NS_PER_SECOND /
				  (profile->sources.items[source].rate_hz ?: walk->rate_hz),
			.thread = sample->thread,
			.stack = sample->stack
		};
		return true;
	}
	return false;
}

bool metric_next(struct metric_walk *walk)
{
	const struct profile *profile = walk->profile;

	if (walk->metric == METRIC_CPU)
		return next_sample(walk);
	if (walk->metric == METRIC_GPU)
		return next_operation(walk);
	if (metric_has_waits(walk->metric))
		return next_wait(walk);
	while (walk->next < profile->weighted.count) {
		const struct weighted_sample *sample = &profile->weighted.items[walk->next++];

		if (sample->metric == walk->metric) {
			walk->event = (struct metric_event){ .time_ns = sample->time_ns,
							     .weight = sample->weight,
							     .thread = sample->thread,
							     .stack = sample->stack,
							     .device = sample->device };
			return true;
		}
	}
	return false;
}

/* Appends leaf first. */
static size_t append_stack(const struct profile *profile, uint32_t stack, uint32_t *frames,
			   size_t count, bool *cut)
{
	for (; stack; stack = profile->stacks.items[stack].parent) {
		uint32_t frame = profile->stacks.items[stack].frame;

		if (profile_is_truncation(&profile->frames.items[frame]))
			*cut = true;
		else
			frames[count++] = frame;
	}
	return count;
}

size_t metric_event_frames(const struct profile *profile, const struct metric_event *event,
			   uint32_t frames[METRIC_FRAME_LIMIT])
{
	const struct profile_operation *work =
		event->operation ? &event->operation->operation : NULL;
	size_t count = 0;
	bool cut = false;

	if (work)
		frames[count++] = work->frame;
	count = append_stack(profile, event->stack, frames, count, &cut);
	if (work)
		count = append_stack(profile, profile->launches.items[work->launch].ranges, frames,
				     count, &cut);
	if (cut)
		frames[count++] = PROFILE_TRUNCATED;
	for (size_t i = 0; i < count / 2; i++) {
		uint32_t frame = frames[i];

		frames[i] = frames[count - 1 - i];
		frames[count - 1 - i] = frame;
	}
	return count;
}

bool metric_is_present(const struct profile *profile, uint32_t metric)
{
	if (metric == METRIC_CPU)
		return profile->samples.count || profile->removed_samples;
	if (metric == METRIC_GPU)
		return profile->operations.count || profile->removed_gpu_ns;
	if (metric_has_waits(metric))
		return profile->waits.count || profile->removed_wait_ns;
	return true;
}

static bool is_called(const struct profile_metric *metric, const char *name)
{
	const char *rest = starts_with(name, metric->name) ? name + strlen(metric->name) : NULL;

	return rest && (!*rest || (*rest == '/' && strcmp(rest + 1, metric->unit) == 0));
}

int metric_choose(const struct profile *profile, const char *name, uint32_t *metric,
		  struct error *error)
{
	char choice[800];

	/* An import's "cpu" goes before an absent one of ours. */
	for (int absent = 0; absent < 2; absent++) {
		for (uint32_t id = 0; id < profile->metrics.count; id++) {
			if ((absent || metric_is_present(profile, id)) &&
			    (!name || is_called(&profile->metrics.items[id], name))) {
				*metric = id;
				return 0;
			}
		}
	}
	metric_list(profile, METRIC_LIMIT, choice, sizeof(choice));
	return error_set(error, -EINVAL, "the profile has no metric \"%.100s\".\nIt has: %s.", name,
			 *choice ? choice : "cpu");
}

static bool is_hidden(const struct profile *profile, uint32_t metric)
{
	for (uint32_t id = 0; id < metric; id++)
		if (metric_is_present(profile, id) &&
		    strcmp(profile->metrics.items[id].name, profile->metrics.items[metric].name) ==
			    0)
			return true;
	return false;
}

void metric_list(const struct profile *profile, uint32_t except, char *text, size_t size)
{
	static const char rest[] = ", ...";
	char *end = stpcpy(text, "");

	for (uint32_t id = 0; id < profile->metrics.count; id++) {
		const struct profile_metric *metric = &profile->metrics.items[id];
		const char *unit;

		if (id == except || !metric_is_present(profile, id))
			continue;
		unit = is_hidden(profile, id) ? metric->unit : "";
		if (end - text + strlen(metric->name) + strlen(unit) + strlen(", /") +
			    sizeof(rest) >
		    size) {
			stpcpy(end, end > text ? rest : "...");
			break;
		}
		end += sprintf(end, "%s%s%s%s", end > text ? ", " : "", metric->name,
			       *unit ? "/" : "", unit);
	}
}

static uint64_t power_of_ten(unsigned exponent)
{
	uint64_t power = 1;

	while (exponent--)
		power *= 10;
	return power;
}

uint64_t metric_divisor(const struct profile_metric *metric)
{
	return power_of_ten(metric->decimals);
}

int metric_add(struct profile *profile, const char *name, const char *unit, uint32_t *metric)
{
	uint32_t id = METRIC_FIRST_IMPORTED;

	if (!name || !unit)
		return -ENOMEM;
	while (id < profile->metrics.count &&
	       (profile->metrics.items[id].name != name || profile->metrics.items[id].unit != unit))
		id++;
	if (id == METRIC_LIMIT)
		return -E2BIG;
	if (id == profile->metrics.count &&
	    !array_push(&profile->metrics, (struct profile_metric){ .name = name, .unit = unit }))
		return -ENOMEM;
	*metric = id;
	return 0;
}

/* Turns a number with `from` decimals into one with `to`, rounded. */
static unsigned __int128 rescale(uint64_t number, unsigned from, unsigned to)
{
	uint64_t divisor;

	if (to >= from)
		return (unsigned __int128)number * power_of_ten(to - from);
	divisor = power_of_ten(from - to);
	return number / divisor + (number % divisor >= divisor / 2);
}

static void set_decimals(struct profile *profile, uint32_t id, unsigned decimals)
{
	struct profile_metric *metric = &profile->metrics.items[id];
	uint64_t total = 0;

	for (size_t i = 0; i < profile->weighted.count && metric->total; i++) {
		struct weighted_sample *sample = &profile->weighted.items[i];

		if (sample->metric == id) {
			sample->weight = rescale(sample->weight, metric->decimals, decimals);
			total += sample->weight;
		}
	}
	metric->total = total;
	metric->decimals = decimals;
}

int metric_add_sample(struct profile *profile, struct weighted_sample sample, unsigned decimals)
{
	struct profile_metric *metric = &profile->metrics.items[sample.metric];
	unsigned kept = MAX(decimals, metric->decimals);

	while (rescale(metric->total, metric->decimals, kept) +
		       rescale(sample.weight, decimals, kept) >
	       TOTAL_LIMIT)
		if (!kept--)
			return -EOVERFLOW;
	if (kept != metric->decimals)
		set_decimals(profile, sample.metric, kept);
	sample.weight = rescale(sample.weight, decimals, kept);
	if (!array_push(&profile->weighted, sample))
		return -ENOMEM;
	metric->total += sample.weight;
	return 0;
}
