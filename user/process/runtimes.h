/* Names the container in a cgroup, from its path and the runtimes' state on disk. */
#pragma once

#include "base/hash_map.h"
#include "process/cgroup_path.h"

/* Zeroed but for `host_root`, it is ready. */
struct runtimes {
	int host_root;	       /* a handle, or -1 for "/" */
	struct hash_map plain; /* the containers of plain runc and crun, by a hash of their entry */
	uint64_t listing;
};

/*
 * Of nested containers it takes the outermost that a runtime here knows, so that one cannot pass
 * itself off as another. False if no runtime knows any, which may change within moments; the draft
 * then has what the path says.
 */
bool runtimes_identify(struct runtimes *runtimes, const char *path, struct container_draft *draft);

/* Notes which containers plain runc and crun have. Those may be in cgroups of any name. */
void runtimes_refresh(struct runtimes *runtimes);

void runtimes_clear(struct runtimes *runtimes);
