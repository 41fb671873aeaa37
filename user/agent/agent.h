/* The agent's recording loop: it fills a folder of history until it is told to stop. */
#pragma once

#include "record/recorder.h"

#include <stdatomic.h>

/* Live totals. The loop only adds to them, so they may be in shared memory and outlast it. */
struct agent_status {
	_Atomic uint64_t stored_ns; /* CLOCK_MONOTONIC at the last commit that succeeded, or 0 */
	_Atomic uint64_t alive_ns;  /* the same for the last that was tried, once a second */
	_Atomic uint64_t sequence;  /* of the file being written; 0 while there is none */
	_Atomic bool target_absent; /* no cgroup is the target's now */
	_Atomic uint64_t history_bytes;
	_Atomic uint64_t samples, write_failures;
	_Atomic uint64_t losses[LOSS_CAUSES];
};

struct agent_job {
	struct recorder_options recorder; /* all but the path */
	const char *folder_path;	  /* for messages */
	int folder;			  /* from history_claim */
	uint64_t rotate_ns, retain_ns, most_bytes;
	int stop_fd; /* the loop ends when it is readable */
	struct agent_status *status;
};

/* It keeps no state outside `job`, so a child process can run it, and another after that. */
int agent_record(const struct agent_job *job, struct error *error);
