/*
 * A place is the set of cgroups that a task is in, one in each hierarchy. Every record bears its
 * task's place as a number, and the programs send the paths when they first meet it.
 */
#pragma once

#include "bpf/wire.h"

#define WIRE_CGROUP_LEVELS 12
#define WIRE_CGROUP_NAME_SIZE 192
#define WIRE_SCOPE_CGROUPS 1024

/* One of the place's cgroups. Of the header's task, only `place` is set. */
struct wire_cgroup_path {
	struct wire_header header;
	__u32 hierarchy; /* 0 for cgroup v2 */
	__u32 depth;	 /* 0 at the root; names past the last level are left out */
	char names[WIRE_CGROUP_LEVELS][WIRE_CGROUP_NAME_SIZE]; /* outermost first */
};

/* The key of the map of cgroups in scope. */
struct wire_cgroup {
	__u64 hierarchy, id;
};
