/* The command line of `agent`. */
#pragma once

#include "cli/fleet_options.h"
#include "cli/record_options.h"

struct agent_options {
	struct record_options record; /* the target, and what is recorded of it */
	const char *folder;
	uint64_t rotate_ns, retain_ns, most_bytes;
	struct fleet_options fleet;
};

/* Returns -1 to go on, or else the exit status. Either way, clear `options` afterwards. */
int agent_options_parse(int argc, char **argv, struct agent_options *options);
void agent_options_clear(struct agent_options *options);
