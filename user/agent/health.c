#include "agent/health.h"

#include <signal.h>

static bool is_recent(uint64_t time_ns, uint64_t now_ns)
{
	return time_ns && time_ns + HEALTH_PATIENCE_NS > now_ns;
}

static bool have_all_ended(const struct id_list *targets)
{
	if (!targets)
		return false;
	for (size_t i = 0; i < targets->ids.count; i++)
		if (kill((pid_t)targets->ids.items[i], 0) == 0 || errno != ESRCH)
			return false;
	return targets->ids.count;
}

const char *health_check(struct health *health, const struct agent_status *status, uint64_t now_ns)
{
	uint64_t samples = status->samples;
	uint64_t lost = status->losses[LOSS_RING_FULL] + status->losses[LOSS_QUEUE_FULL] +
			status->losses[LOSS_NO_MEMORY];

	if (samples != health->samples)
		health->sampled_ns = now_ns;
	if (lost != health->lost)
		health->lost_ns = now_ns;
	health->samples = samples;
	health->lost = lost;

	if (!status->alive_ns)
		return "recording has not started yet";
	if (!is_recent(status->alive_ns, now_ns))
		return "recording has stopped";
	if (!is_recent(status->stored_ns, now_ns))
		return "the history cannot be written";
	if (is_recent(health->lost_ns, now_ns) && !is_recent(health->sampled_ns, now_ns))
		return "every sample is being lost";
	/* A process's descendants may still run, and a container may be restarting. */
	if (!is_recent(health->sampled_ns, now_ns) &&
	    (status->target_absent || have_all_ended(health->targets)))
		return "the target has ended";
	return NULL;
}
