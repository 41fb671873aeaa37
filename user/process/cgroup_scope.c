#include "process/cgroup_scope.h"

int cgroup_scope_resolve(struct cgroup_scope *scope, struct error *error)
{
	return scope->selectors.count ? error_system(error, -ENOTSUP, "cannot follow cgroups") : 0;
}

int cgroup_scope_list_processes(const struct cgroup_scope *scope, struct id_list *pids)
{
	(void)pids;
	return scope->cgroups.count ? -ENOTSUP : 0;
}

void cgroup_scope_clear(struct cgroup_scope *scope)
{
	free(scope->selectors.items);
}
