/* Takes from a process all that it does not need in order to read files that it is handed. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct sandbox {
	bool changes_user; /* only root does */
	uid_t uid;
	gid_t gid;
};

/* Chooses the user. Fails, naming the capability, if a worker could not be confined or ended. */
int sandbox_plan(struct sandbox *sandbox, struct error *error);

/* There is no way back. The process must have no other thread. */
int sandbox_enter(const struct sandbox *sandbox, struct error *error);
