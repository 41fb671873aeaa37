/* The cgroups that --cgroup, --container and --pod name. A zeroed scope names none. */
#pragma once

#include "base/error.h"
#include "process/procfs.h"

enum cgroup_selector_kind {
	SELECT_CGROUP,
	SELECT_CONTAINER,
	SELECT_POD,
};

struct cgroup_selector {
	enum cgroup_selector_kind kind;
	const char *text;
	bool is_name; /* it has fitted a name, so it is never again taken for the start of an ID */
};

/* It stands for itself and all below it. */
struct scoped_cgroup {
	uint32_t hierarchy; /* 0 for cgroup v2 */
	uint64_t id;
	char *folder;
};

struct cgroup_scope {
	const char *host_root; /* under which the runtimes' state lies, or NULL for "/" */
	int host_root_handle;  /* once resolved: -1 for "/" */
	ARRAY(struct cgroup_selector) selectors;
	ARRAY(struct scoped_cgroup) cgroups; /* what they named when last resolved */
	bool incomplete;		     /* some named nothing then */
	bool follows; /* look for them again when they end, as a container may restart */
};

/* Fails, and changes nothing, if a selector names nothing or is ambiguous. */
int cgroup_scope_resolve(struct cgroup_scope *scope, struct error *error);

/* How many of the cgroups have not been removed. */
size_t cgroup_scope_count_live(const struct cgroup_scope *scope);

/* Resolves it again, as far as it can, if anything has ended. True if it did. */
bool cgroup_scope_renew(struct cgroup_scope *scope);

/* Appends the processes that are in the cgroups now and visible to us. Some may come twice. */
int cgroup_scope_list_processes(const struct cgroup_scope *scope, struct id_list *pids);

void cgroup_scope_clear(struct cgroup_scope *scope);
