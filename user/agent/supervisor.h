/*
 * Runs the agent's loop in a worker with no privileges, and starts another if that crashes or
 * hangs. It opens no file of a profiled program itself, so none can stop it.
 */
#pragma once

#include "agent/agent.h"
#include "agent/worker_status.h"

/*
 * Returns when agent_record would. The process must have one thread. It reaps every child that ends
 * meanwhile. `helper` is one of those that belongs to the agent, or 0. If it ends, so does
 * the recording, and this fails.
 */
int supervisor_run(const struct agent_job *job, pid_t helper, struct worker_status *status,
		   struct error *error);
