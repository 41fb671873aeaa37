/* Notices which processes have a shim, or use a GPU without one, and holds the shims' probes. */
#pragma once

#include "capture/capture.h"
#include "record/outbox.h"

struct gpu_watch;

struct gpu_options {
	unsigned stacks;       /* a request, as bpf/probes.h describes it */
	const char *shim_path; /* ours, for advice; it outlives the watch */
};

struct gpu_watch *gpu_watch_new(struct capture *capture, struct outbox *outbox,
				const struct gpu_options *options);
/* Waits until every probe is detached. */
void gpu_watch_free(struct gpu_watch *watch);

/* Until this is called, shims are noticed but left alone. */
void gpu_watch_start(struct gpu_watch *watch);

void gpu_watch_see_file(struct gpu_watch *watch, struct process *process, struct mapping *mapping);

/* `kind` is MESSAGE_THREAD or MESSAGE_THREAD_EXIT. */
void gpu_watch_see_thread(struct gpu_watch *watch, enum message_kind kind, struct process *process,
			  const struct wire_task *task);

bool gpu_watch_is_shim_thread(const struct gpu_watch *watch, const struct process *process,
			      const struct wire_task *task);

/* The process has ended, or is about to be freed. */
void gpu_watch_drop(struct gpu_watch *watch, const struct process *process);

/* The same for a thread that has been renamed, which may be a shim that starts. */
void gpu_watch_see_rename(struct gpu_watch *watch, struct process *process,
			  const struct wire_task *task);

/* Does what had to wait for a whole pass of events. */
void gpu_watch_settle(struct gpu_watch *watch);

/* Whether some shim may still hold work that it has not sent. */
bool gpu_watch_is_attached(const struct gpu_watch *watch);
