/* The states of waits, and the questions that reports ask about them. */
#pragma once

#include "profile/profile.h"

/* "blocked", and the leaf of such a wait's stack: "[blocked]". */
const char *wait_state_name(enum wait_state state);
const char *wait_state_mark(enum wait_state state);

/* Whether it takes a wake-up to end it. */
static inline bool wait_is_blocked(enum wait_state state)
{
	return state != WAIT_RUNNABLE && state != WAIT_THROTTLED;
}
