/*
 * Pairs each wait with its stack, and sends it to be stored. A wait that goes on is cut: the piece
 * so far is stored, and left out when the kernel later reports the whole.
 */
#pragma once

#include "capture/waits.h"
#include "record/outbox.h"

struct tracker;
struct wait_watch;

/* Every function but this one does nothing for NULL. The capture has the option `waits`. */
struct wait_watch *wait_watch_new(struct tracker *tracker, struct capture *capture,
				  struct outbox *outbox, uint32_t rate_hz);
void wait_watch_free(struct wait_watch *watch);

/* Returns the time from which waits count, or 0 for NULL. */
uint64_t wait_watch_start(struct wait_watch *watch);

void wait_watch_add(struct wait_watch *watch, const struct wire_wait *wait);

/* Whether a wait needs the snapshot, and then, that its stack has just been sent. */
bool wait_watch_wants(const struct wait_watch *watch, const struct wire_snapshot *snapshot);
void wait_watch_see_stack(struct wait_watch *watch, struct process *process,
			  const struct wire_task *task, uint32_t thread_key);

/* Call it after each drain. It gives up on stacks that are overdue, and cuts the longest waits. */
void wait_watch_settle(struct wait_watch *watch);

/* Stores every wait up to now. With `last`, nothing that comes later counts. */
void wait_watch_cut(struct wait_watch *watch, uint64_t time_ns, bool last);

/* A new file has begun, in which the stacks that were kept mean nothing. */
void wait_watch_forget_stacks(struct wait_watch *watch);

void wait_watch_collect_losses(struct wait_watch *watch);
