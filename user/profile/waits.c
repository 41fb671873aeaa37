#include "profile/waits.h"

#include "base/common.h"

static const char *const words[WAIT_STATES][2] = {
	[WAIT_BLOCKED] = { "blocked", "[blocked]" },
	[WAIT_UNINTERRUPTIBLE] = { "uninterruptible", "[uninterruptible]" },
	[WAIT_RUNNABLE] = { "runnable", "[runnable]" },
	[WAIT_THROTTLED] = { "throttled", "[throttled]" },
	[WAIT_STOPPED] = { "stopped", "[stopped]" },
};

const char *wait_state_name(enum wait_state state)
{
	return words[state][0];
}

const char *wait_state_mark(enum wait_state state)
{
	return words[state][1];
}
