/*
 * Lists what a profile measures, and walks one metric's stacks, whatever their source:
 *
 *	for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
 *		if (!metric_is_present(profile, metric))
 *			continue;
 *		for (struct metric_walk walk = metric_walk(profile, metric); metric_next(&walk);)
 *			use(&profile->metrics.items[metric], &walk.event);
 *	}
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Room for the frames of any event. */
#define METRIC_FRAME_LIMIT (2 * PROFILE_DEPTH_LIMIT + 4)

/* The most metrics in a profile, and the most decimal places of a weight. */
#define METRIC_LIMIT 1000
#define METRIC_DECIMAL_LIMIT 9

/* A sample, a wait, a device operation or a weighted sample. */
struct metric_event {
	uint64_t time_ns; /* 0 if the source has no times */
	uint64_t weight;  /* see struct profile_metric */
	uint32_t thread;  /* 0 if the source names none: its stacks then have no process as root */
	uint32_t stack;
	const struct attributed_operation *operation; /* or NULL */
	const struct profile_wait *wait;	      /* or NULL */
	uint32_t device;			      /* of idle time */
};

struct metric_walk {
	struct metric_event event;
	const struct profile *profile;
	uint32_t metric, rate_hz;
	size_t next;
	uint64_t owed; /* 65,536ths of a sample */
};

/* Events come in no order of time. Timer samples are scaled to the highest rate. */
struct metric_walk metric_walk(const struct profile *profile, uint32_t metric);
bool metric_next(struct metric_walk *walk);

/*
 * Fills `frames` with the event's frame IDs, root first, and returns their number: [truncated],
 * ranges, the stack, and the device's work. The process's name is not among them.
 */
size_t metric_event_frames(const struct profile *profile, const struct metric_event *event,
			   uint32_t frames[METRIC_FRAME_LIMIT]);

static inline bool metric_has_waits(uint32_t metric)
{
	return metric == METRIC_WAIT || metric == METRIC_WALL;
}

static inline bool metric_is_idle(const struct profile *profile, uint32_t metric)
{
	return metric && metric == profile->idle_metric;
}

/* Whether it is a trace's `host`, whose weights are spans of time that start at the samples'. */
static inline bool metric_is_host_time(const struct profile *profile, uint32_t metric)
{
	return strcmp(profile->metrics.items[metric].name, "host") == 0 &&
	       strcmp(profile->metrics.items[metric].unit, "nanoseconds") == 0;
}

/* 1 + the last metric that came with an input. */
static inline size_t metric_stored_end(const struct profile *profile)
{
	return profile->idle_metric ?: profile->metrics.count;
}

/* Whether the profile had any of it before it was filtered. */
bool metric_is_present(const struct profile *profile, uint32_t metric);

/* Finds "NAME" or "NAME/UNIT", or for NULL the first that is present. An error lists the choice. */
int metric_choose(const struct profile *profile, const char *name, uint32_t *metric,
		  struct error *error);

/* Writes the metrics that are present, but `except`, as metric_choose takes them: "a, b/bytes". */
void metric_list(const struct profile *profile, uint32_t except, char *text, size_t size);

/* 10 to the power of the metric's decimals: a weight divided by this is in the metric's unit. */
uint64_t metric_divisor(const struct profile_metric *metric);

/* Finds or adds a metric. Takes texts from profile_text. Fails with -ENOMEM or -E2BIG. */
int metric_add(struct profile *profile, const char *name, const char *unit, uint32_t *metric);

/*
 * Adds a sample whose weight has `decimals` places, and gives the metric as many as it needs
 * and its total has room for. Fails with -ENOMEM, or -EOVERFLOW if the total would pass 2^62.
 */
int metric_add_sample(struct profile *profile, struct weighted_sample sample, unsigned decimals);
