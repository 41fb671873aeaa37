/* Sends the history to one server as it grows, and catches up after an outage or a restart. */
#pragma once

#include "agent/fleet_options.h"
#include "agent/slice.h"
#include "record/voice.h"

#include <stdatomic.h>

struct pusher;

/* Why events were given up. They stay in the history. */
enum push_drop {
	DROP_TOO_OLD,
	DROP_TOO_LARGE,
	DROP_REJECTED,
	DROP_UNCONFIRMED,
	PUSH_DROPS
};

/* Any thread may read this. */
struct push_status {
	_Atomic bool failing;
	_Atomic uint64_t reached_ns, success_ns; /* since the epoch, or 0 */
	_Atomic uint64_t requests, failures, bytes;
	_Atomic uint64_t sent, dropped[PUSH_DROPS]; /* events */
	_Atomic uint64_t missed_ns[SLICE_MISSES];
};

struct pusher_job {
	const struct fleet_options *options;
	enum push_protocol protocol;
	int folder;
	int stop_fd; /* readable once the last of the history has been written */
	struct voice voice;
};

/* Takes up the cursor, or begins one at the present end. Call before any thread starts. */
int pusher_new(const struct pusher_job *job, struct pusher **pusher, struct error *error);
void pusher_free(struct pusher *pusher);

/* Returns soon after `stop_fd` is readable, unless a request hangs. */
void pusher_run(struct pusher *pusher);

const struct push_status *pusher_status(const struct pusher *pusher);
const char *push_drop_name(enum push_drop drop);
