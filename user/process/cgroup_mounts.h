/* The hierarchies of cgroups that are mounted where we can see them. */
#pragma once

#include "base/array.h"

#include <stdint.h>
#include <sys/types.h>

struct cgroup_mount {
	uint32_t hierarchy; /* 0 for cgroup v2 */
	dev_t device;
	char *folder;
	char *root; /* the cgroup that the folder shows; empty for the hierarchy's root */
};

struct cgroup_mounts {
	ARRAY(struct cgroup_mount) list;
};

int cgroup_mounts_read(struct cgroup_mounts *mounts);
void cgroup_mounts_clear(struct cgroup_mounts *mounts);

/* Whether the kernel has any hierarchy of cgroup v1, mounted here or not. */
bool cgroup_v1_is_in_use(void);

/*
 * Calls `visit` for a folder and those below it, but not below one for which it returns 1. Ends
 * with the first negative result. Folders that vanish meanwhile are passed over.
 */
int cgroup_walk(const char *folder, int (*visit)(void *context, const char *folder), void *context);
