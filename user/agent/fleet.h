/*
 * Everything of an agent's that touches the network. It runs in a process of its own, which alone
 * holds sockets and secrets, and sees the recording only through the history and the shared totals.
 * So nothing that a server or a client does can hold recording up.
 */
#pragma once

#include "agent/agent.h"
#include "agent/fleet_options.h"
#include "agent/worker_status.h"

struct fleet_job {
	const struct fleet_options *options;
	int folder;
	const struct agent_status *agent; /* both are in shared memory */
	const struct worker_status *worker;
	struct voice voice;
	const struct id_list *targets; /* those of -p */
};

struct fleet {
	pid_t keeper; /* 0 if the options ask for nothing */
	int stop_fd;
};

/*
 * Call from the main thread, before any other thread or child exists and before the history grows.
 * It wipes the tokens and proxies from this process's environment.
 */
int fleet_start(const struct fleet_job *job, struct fleet *fleet, struct error *error);

/* Allows two seconds for a last push. */
void fleet_stop(struct fleet *fleet);
