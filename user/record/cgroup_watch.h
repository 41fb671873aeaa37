/* Keeps a target of cgroups true as those end and, if it follows them, return. */
#pragma once

#include "capture/capture.h"
#include "process/table.h"
#include "record/outbox.h"

/* Zeroed, it watches nothing. */
struct cgroup_watch {
	struct cgroup_scope *scope;
	struct capture *capture;
	struct process_table *table;
	struct outbox *outbox;
	uint64_t due_ns;
	bool absent;
};

/* Puts the cgroups in scope, and adds the processes that they have now. */
int cgroup_watch_start(struct cgroup_watch *watch);

/* False once the target has ended for good. Sets `*added` if there are new processes to scan. */
bool cgroup_watch_check(struct cgroup_watch *watch, uint64_t now_ns, bool *added);
