/* The front's end of a collector. */
#pragma once

#include "cli/collector.h"

#include <pthread.h>

struct collector_link {
	int report_fd; /* readable when collector_link_read has something */
	int stop_fd;
	struct collector_job job;
	bool in_thread;
	pthread_t thread;
	pid_t sudo;
};

/* Starts a collector here if we have the privileges, and otherwise through sudo. */
int collector_link_start(struct collector_link *link, struct record_options *options,
			 const char *path, pid_t command_pid, struct error *error);

/* Waits for a report. A collector that has vanished gives COLLECTOR_DONE with a failure. */
void collector_link_read(struct collector_link *link, struct collector_report *report);

void collector_link_stop(struct collector_link *link);

/* Waits until the collector has let go of everything. */
void collector_link_finish(struct collector_link *link);
