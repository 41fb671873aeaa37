/*
 * The privileged half of `record`. It runs in a thread, or under sudo in a process of its own, and
 * either way reports through a pipe and stops when another pipe is closed.
 */
#pragma once

#include "cli/record_options.h"
#include "record/recorder.h"

#include <sys/utsname.h>

/* The subcommand that sudo runs: PATH FRONT_PID COMMAND_PID record ARGUMENT... It is not public. */
#define COLLECTOR_SUBCOMMAND "--collector"

struct collector_job {
	struct record_options *options;
	const char *path;
	uint32_t front_pid, command_pid;
	int stop_fd, report_fd;
	struct file_user owner; /* of `path` */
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

/* What a recorder's options point to. */
struct collector_texts {
	char *command, *target;
	struct utsname system;
	char shim_path[PATH_MAX];
};

/* Fills in all that follows from the command line. Clear `texts` afterwards, even if it fails. */
int collector_describe(struct record_options *given, struct collector_texts *texts,
		       struct recorder_options *options, struct error *error);
void collector_texts_clear(struct collector_texts *texts);

void collector_raise_descriptor_limit(void);

/*
 * sudo clears the environment and logs the arguments, and a server's URL may hold a password. So
 * the variables that the collector needs go first through the pipe that will stop it.
 */
int collector_send_variables(int stop_fd);

int cli_collector(int argc, char **argv);

/* Otherwise one of our own files would take the place of a closed stream. */
void collector_fill_standard_streams(void);
