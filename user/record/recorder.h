/*
 * The pipeline from a capture to a recording. The calling thread drains and unwinds, and so keeps
 * up with the kernel; a second thread names and stores.
 */
#pragma once

#include "process/file_user.h"
#include "profile/writer.h"
#include "record/tracker.h"

struct recorder;

/* For a caller that gives up its privileges. Each may be NULL. */
struct recorder_hooks {
	/* BPF is loaded; there is no other thread yet, and no file of a target has been read. */
	int (*loaded)(void *context, struct capture *capture, struct error *error);
	/* A file has begun, and may be given notes and losses. */
	void (*file_begun)(void *context, struct outbox *outbox);
	void *context;
};

struct recorder_options {
	struct capture_options capture;
	struct gpu_options gpu;
	uint32_t command_pid; /* a process that is in scope from its next exec, or 0 */
	const struct id_list
		*pids; /* running processes that are in scope, with their descendants */
	uint64_t delay_ns;
	uint64_t duration_ns; /* 0 for no limit */
	bool no_dwarf;
	struct tracker_sieve sieve; /* zeroed, it keeps every sample */

	const struct series_options *series; /* in place of `path`, or NULL */
	const char *path;
	struct file_user owner;	      /* as whom it is opened */
	struct profile_header header; /* the texts; the recorder adds the rest */
	char *const *labels;	      /* each KEY=VALUE */
	size_t label_count;
	struct voice voice;
	struct recorder_hooks hooks;
};

struct recorder_progress {
	bool started; /* the delay is over */
	uint64_t elapsed_ns, lost_samples;
	struct tracker_counts counts;
	uint64_t timed_samples, timed_ns, timed_bytes; /* of the timer's BPF program */
	uint64_t tasks_ns;			       /* that BPF spent on following tasks */
	uint64_t python_ns;			       /* that BPF spent on Python frames */
};

/* Sampling has begun when this returns, unless there is a delay. */
int recorder_new(const struct recorder_options *options, struct recorder **recorder,
		 struct error *error);

/*
 * Waits some tens of milliseconds at most, or if frugal a second, and handles what has come. False
 * once `stop_fd` is readable, the duration is over or writing has failed.
 */
bool recorder_step(struct recorder *recorder, int stop_fd);

struct recorder_progress recorder_progress(const struct recorder *recorder);

/*
 * For a caller that drives the tracker itself: handles what has come, after reading every running
 * process that is still to be read.
 */
struct tracker *recorder_catch_up(struct recorder *recorder);

/* Stops sampling, and closes the recording. */
int recorder_finish(struct recorder *recorder, struct error *error);

/* May wait for probes to be detached, so do first what the user is waiting for. */
void recorder_free(struct recorder *recorder);
