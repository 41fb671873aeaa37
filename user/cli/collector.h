/*
 * The privileged half of `record`. It runs in a thread, or under sudo in a process of its own, and
 * either way reports through a pipe and stops when another pipe is closed.
 */
#pragma once

#include "cli/record_options.h"

/* The subcommand that sudo runs: PATH FRONT_PID COMMAND_PID record ARGUMENT... It is not public. */
#define COLLECTOR_SUBCOMMAND "--collector"

struct collector_job {
	const struct record_options *options;
	const char *path;
	uint32_t front_pid, command_pid;
	int stop_fd, report_fd;
};

enum collector_news {
	COLLECTOR_READY, /* the text says what is being recorded */
	COLLECTOR_PROGRESS,
	COLLECTOR_WARNING,
	COLLECTOR_DONE, /* the recording is closed; a text is a failure */
};

/* Small enough for a pipe to carry whole. */
struct collector_report {
	enum collector_news news;
	char text[sizeof(struct error)];
};

void collector_run(const struct collector_job *job);

int cli_collector(int argc, char **argv);
