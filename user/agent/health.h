/* Whether the agent is collecting. An idle machine gives no samples, but its commits go on. */
#pragma once

#include "agent/agent.h"
#include "base/clock.h"
#include "process/procfs.h"

#define HEALTH_PATIENCE_NS (10 * NS_PER_SECOND)

/* What earlier checks saw. Start with all but `targets` zeroed. */
struct health {
	const struct id_list *targets; /* those of -p, or NULL */
	uint64_t samples, sampled_ns;
	uint64_t lost, lost_ns;
};

/* Returns NULL, or a line that says what is wrong. Call it every few seconds. */
const char *health_check(struct health *health, const struct agent_status *status, uint64_t now_ns);
