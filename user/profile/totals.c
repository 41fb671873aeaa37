#include "profile/totals.h"

#include "base/clock.h"
#include "base/radix_sort.h"

struct span {
	uint64_t start_ns, end_ns;
	uint32_t group;
};

/* Adds the time that each group's spans cover to `covered_ns`, within the filter's range. */
static bool cover(const struct profile *profile, struct span *spans, size_t count, size_t groups,
		  uint64_t *covered_ns)
{
	AUTO_FREE uint64_t *reached_ns = calloc(groups, sizeof(*reached_ns));

	if (!reached_ns || !radix_sort(spans, count, start_ns))
		return false;
	for (const struct span *span = spans; span < spans + count; span++) {
		uint64_t start_ns = MAX(span->start_ns, reached_ns[span->group]);
		uint64_t end_ns = MIN(span->end_ns, profile->to_ns);

		start_ns = MAX(start_ns, profile->from_ns);
		if (end_ns > start_ns) {
			covered_ns[span->group] += end_ns - start_ns;
			reached_ns[span->group] = end_ns;
		}
	}
	return true;
}

/* Returns the spans in which each recording ran, for the caller to free; or NULL. */
static struct span *find_recorded_spans(const struct profile *profile, size_t *count)
{
	struct span *spans =
		calloc(profile->sources.count + profile->gaps.count + 1, sizeof(*spans));
	const struct profile_gap *gaps = profile->gaps.items;

	*count = 0;
	for (size_t i = 0, gap = 0; spans && i < profile->sources.count; i++) {
		uint64_t start_ns = profile->sources.items[i].start_ns;

		for (; gap < profile->gaps.count && gaps[gap].source == i; gap++) {
			spans[(*count)++] = (struct span){ start_ns, gaps[gap].start_ns, 0 };
			start_ns = gaps[gap].end_ns;
		}
		spans[(*count)++] = (struct span){ start_ns, profile->sources.items[i].end_ns, 0 };
	}
	return spans;
}

bool totals_each_gap(const struct profile *profile,
		     void (*take)(void *context, uint64_t start_ns, uint64_t end_ns), void *context)
{
	size_t count;
	AUTO_FREE struct span *spans = find_recorded_spans(profile, &count);
	uint64_t reached_ns, end_ns;

	if (!spans || !radix_sort(spans, count, start_ns))
		return false;
	profile_span(profile, &reached_ns, &end_ns);
	for (size_t i = 0; i < count && reached_ns < end_ns; i++) {
		if (spans[i].start_ns > reached_ns)
			take(context, reached_ns, MIN(spans[i].start_ns, end_ns));
		reached_ns = MAX(reached_ns, spans[i].end_ns);
	}
	return true;
}

static bool sum_sources(const struct profile *profile, struct totals *totals)
{
	size_t count;
	AUTO_FREE struct span *spans = find_recorded_spans(profile, &count);
	uint32_t rate_hz = profile_rate_hz(profile);
	uint64_t end_ns;

	if (!spans)
		return false;
	profile_span(profile, &totals->start_ns, &end_ns);
	totals->complete = true;
	for (size_t i = 0; i < profile->sources.count; i++) {
		const struct profile_source *source = &profile->sources.items[i];

		totals->complete &= source->complete;
		totals->damaged |= source->damaged;
		totals->mixed_rates |= source->rate_hz && source->rate_hz != rate_hz;
	}
	return cover(profile, spans, count, 1, &totals->duration_ns);
}

static bool sum_samples(const struct profile *profile, struct totals *totals, bool *active)
{
	AUTO_FREE bool *cut = profile_find_cut_stacks(profile);
	AUTO_FREE uint64_t *counts = calloc(profile->sources.count + 1, sizeof(*counts));

	if (!cut || !counts)
		return false;
	totals->samples = profile->samples.count;
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];

		totals->whole_stacks += !cut[sample->stack];
		counts[profile_process_of(profile, sample->thread)->source]++;
		active[sample->thread] = true;
	}
	for (size_t i = 0; i < profile->sources.count; i++)
		totals->cpu_ns +=
			counts[i] * NS_PER_SECOND / (profile->sources.items[i].rate_hz ?: 1);
	for (size_t i = 0; i < profile->weighted.count; i++)
		active[profile->weighted.items[i].thread] = true;
	return true;
}

/* A rename or an exec starts another row, but not another thread or process. */
static bool count_tasks(const struct profile *profile, struct totals *totals, const bool *active)
{
	struct interner processes = { 0 }, threads = { 0 };
	bool done = true;

	for (size_t id = 1; id < profile->threads.count; id++) {
		const struct profile_process *process = &profile_process_of(profile, id)->process;
		uint64_t key[] = { (uintptr_t)process->host, process->pid,
				   profile->threads.items[id].tid };

		if (active[id])
			done &= (!key[1] ||
				 interner_add(&processes, key, 2 * sizeof(*key), NULL)) &&
				(!key[2] || interner_add(&threads, key, sizeof(key), NULL));
	}
	totals->processes = processes.entries.count;
	totals->threads = threads.entries.count;
	interner_clear(&processes);
	interner_clear(&threads);
	return done;
}

static int compare_kernels(const void *left, const void *right)
{
	const struct kernel_totals *a = left, *b = right;

	if (a->total_ns != b->total_ns)
		return a->total_ns < b->total_ns ? 1 : -1;
	return strcmp(a->name, b->name);
}

static bool add_to_kernel(const struct profile *profile, struct totals *totals,
			  struct hash_map *places, const struct profile_operation *operation)
{
	const char *name = profile->frames.items[operation->frame].name;
	size_t place = hash_map_get(places, (uintptr_t)name);
	struct kernel_totals *kernel;

	if (!place) {
		place = totals->kernels.count + 1;
		if (!array_push(&totals->kernels,
				(struct kernel_totals){ .name = name, .kind = operation->kind }) ||
		    !hash_map_put(places, (uintptr_t)name, place))
			return false;
	}
	kernel = &totals->kernels.items[place - 1];
	kernel->count++;
	kernel->total_ns += operation->duration_ns;
	kernel->longest_ns = MAX(kernel->longest_ns, operation->duration_ns);
	kernel->bytes += MIN(operation->bytes, INT64_MAX - kernel->bytes);
	return true;
}

static bool sum_operations(const struct profile *profile, struct totals *totals, bool *active)
{
	AUTO_FREE bool *used = calloc(profile->launches.count, sizeof(*used));
	struct hash_map places = { 0 };
	bool done = used;

	totals->operations = profile->operations.count;
	for (size_t i = 0; i < profile->operations.count && done; i++) {
		const struct attributed_operation *row = &profile->operations.items[i];

		totals->gpu_ns += row->operation.duration_ns;
		totals->estimated_ns += row->estimated ? row->operation.duration_ns : 0;
		totals->unattributed_ns += row->stack ? 0 : row->operation.duration_ns;
		used[row->operation.launch] = active[row->operation.thread] = true;
		done = add_to_kernel(profile, totals, &places, &row->operation);
	}
	for (size_t id = 1; id < profile->launches.count && done; id++) {
		if (profile->filtered && !used[id])
			continue;
		totals->launches++;
		totals->launch_stacks += profile->launches.items[id].stack != 0;
	}
	hash_map_clear(&places);
	if (totals->kernels.count)
		qsort(totals->kernels.items, totals->kernels.count, sizeof(*totals->kernels.items),
		      compare_kernels);
	return done;
}

static bool sum_devices(const struct profile *profile, struct totals *totals)
{
	size_t count = profile->operations.count;
	AUTO_FREE struct span *spans = calloc(count + 1, sizeof(*spans));
	AUTO_FREE struct device_totals *all = calloc(profile->devices.count, sizeof(*all));
	AUTO_FREE uint64_t *busy_ns = calloc(profile->devices.count, sizeof(*busy_ns));

	if (!spans || !all || !busy_ns)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct profile_operation *work = &profile->operations.items[i].operation;

		spans[i] = (struct span){ work->start_ns, work->start_ns + work->duration_ns,
					  work->device };
		all[work->device].operations++;
		all[work->device].total_ns += work->duration_ns;
	}
	if (!cover(profile, spans, count, profile->devices.count, busy_ns))
		return false;
	for (size_t id = 0; id < profile->devices.count; id++) {
		all[id].device = &profile->devices.items[id];
		all[id].busy_ns = busy_ns[id];
		if (all[id].operations && !array_push(&totals->devices, all[id]))
			return false;
	}
	return true;
}

int totals_compute(const struct profile *profile, struct totals *totals, struct error *error)
{
	AUTO_FREE bool *active = calloc(profile->threads.count, sizeof(*active));

	*totals = (struct totals){ 0 };
	if (active && sum_sources(profile, totals) && sum_samples(profile, totals, active) &&
	    sum_operations(profile, totals, active) && sum_devices(profile, totals) &&
	    waits_sum(profile, &totals->waits, active) && count_tasks(profile, totals, active))
		return 0;
	return error_no_memory(error);
}

void totals_clear(struct totals *totals)
{
	free(totals->devices.items);
	free(totals->kernels.items);
	*totals = (struct totals){ 0 };
}
