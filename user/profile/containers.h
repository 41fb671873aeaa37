/* The containers, pods, jobs and units of a profile: which a text selects, and what each used. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct container_usage {
	const struct container *container;
	uint64_t weight; /* in the metric that was asked for */
	uint64_t samples, cpu_ns, wait_ns, gpu_ns;
};

/* False if there is none, or just one unit, as there is for any command on a host with systemd. */
bool containers_are_telling(const struct profile *profile);

/*
 * Sets the flag, by ID, of each that `text` names. A name takes in all that bore it, as a container
 * may have been made anew. An ID's start counts only if no name fits, and must fit one alone.
 */
int containers_select(struct profile *profile, const char *text, bool *chosen, struct error *error);

/* Those with events, the heaviest first, for the caller to free; or NULL. One may stand for none.
 */
struct container_usage *containers_sum(const struct profile *profile, uint32_t metric,
				       size_t *count);
