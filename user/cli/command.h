/* The command of `record`: forked first, and held back from exec until sampling has begun. */
#pragma once

#include "cli/record_options.h"

struct command {
	pid_t pid; /* 0 if there is none, or it has been waited for */
	int pidfd;
	int channel; /* to the child, until its exec */
	int status;  /* for `record` to exit with */
};

/* Call before changing anything that a child inherits: signals, limits or threads. */
int command_start(const struct record_options *options, struct command *command,
		  struct error *error);

/* Lets it exec. If that fails, it has ended and `status` is set. */
int command_release(struct command *command, const char *name, struct error *error);

/* Waits for it to end, and sets `status`. One that was never released ends without running. */
void command_wait(struct command *command);
