/*
 * How much a run did while its focus was active: on the focus's threads, from its first event to
 * its last. Work that alternates with the focus met the same machine, which start-up did not.
 */
#pragma once

#include "profile/metric.h"

struct meanwhile {
	ARRAY(struct metric_event) events;
};

/* Call before the profile is narrowed to the focus. False if memory runs out. */
bool meanwhile_note(struct meanwhile *meanwhile, const struct profile *profile, uint32_t metric);

/* Call after. Includes the focus itself; 0 if the profile has no times, or memory runs out. */
uint64_t meanwhile_weigh(const struct meanwhile *meanwhile, const struct profile *profile,
			 uint32_t metric);

void meanwhile_clear(struct meanwhile *meanwhile);
