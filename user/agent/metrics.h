/* The pages /metrics and /healthz. See docs/fleet.md. */
#pragma once

#include "agent/agent.h"
#include "agent/http_server.h"
#include "agent/pusher.h"
#include "agent/worker_status.h"

struct metrics;

struct metrics_sources {
	int folder;
	size_t most_series;
	uint32_t agent_pid;
	const struct id_list *targets;
	const struct agent_status *agent;
	const struct worker_status *worker;
	const struct push_status *pushes[PUSH_PROTOCOLS]; /* NULL for those not in use */
};

/* Containers' totals count from the present end of the history. NULL if memory runs out. */
struct metrics *metrics_new(const struct metrics_sources *sources);
void metrics_free(struct metrics *metrics);

/* Call every few seconds, from any thread: history may be deleted before anyone asks. */
void metrics_update(struct metrics *metrics);

/* Its context is a `struct metrics`. */
http_handler metrics_serve;
