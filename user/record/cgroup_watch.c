#include "record/cgroup_watch.h"

#include "base/clock.h"
#include "capture/cgroups.h"

#define CHECK_EVERY_NS (250 * NS_PER_MS)
/* Looking for a name reads the state of every container. */
#define RENEW_EVERY_NS (2 * NS_PER_SECOND)

int cgroup_watch_start(struct cgroup_watch *watch)
{
	struct id_list pids = { 0 };
	int result = capture_set_cgroups(watch->capture, watch->scope)
			     ?: cgroup_scope_list_processes(watch->scope, &pids);

	for (size_t i = 0; !result && i < pids.ids.count; i++)
		result = capture_add_process(watch->capture, pids.ids.items[i], WIRE_SCOPE_NOW)
				 ?: process_table_add(watch->table, pids.ids.items[i]);
	if (!result && !pids.ids.count && watch->scope->cgroups.count && !watch->due_ns)
		watch->outbox->voice.say(
			watch->outbox->voice.context,
			"The target has no process yet in this PID namespace. From "
			"inside a container, share the host's with --pid=host.");
	free(pids.ids.items);
	return result;
}

static void renew(struct cgroup_watch *watch)
{
	int result = cgroup_watch_start(watch);

	if (result)
		outbox_warn(watch->outbox, "Part of the target cannot be followed: %s.",
			    strerror(-result));
	if (!watch->absent && !watch->scope->cgroups.count)
		outbox_warn(watch->outbox,
			    "The target has ended, or its name is no longer its own. "
			    "Nothing is recorded until it returns.");
	watch->absent = !watch->scope->cgroups.count;
}

bool cgroup_watch_check(struct cgroup_watch *watch, uint64_t now_ns, bool *added)
{
	if (!watch->scope || now_ns < watch->due_ns)
		return true;
	watch->due_ns = now_ns + (watch->scope->follows ? RENEW_EVERY_NS : CHECK_EVERY_NS);
	if (!watch->scope->follows)
		return cgroup_scope_count_live(watch->scope);
	if (cgroup_scope_renew(watch->scope)) {
		renew(watch);
		*added = true;
	}
	return true;
}
