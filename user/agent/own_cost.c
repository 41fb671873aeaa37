#include "agent/own_cost.h"

#include "base/clock.h"
#include "base/common.h"
#include "process/procfs.h"

#include <fcntl.h>

enum {
	DEPTH_LIMIT = 4
};

static char *read_file(uint32_t pid, const char *name)
{
	char path[64];
	size_t size;

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return procfs_read(AT_FDCWD, path, 4096, &size);
}

/* Only main threads fork here, and descendants_visit would read all of /proc for each scrape. */
static void add_process(struct own_cost *cost, uint32_t pid, int depth)
{
	AUTO_FREE char *status = read_file(pid, "status");
	AUTO_FREE char *stat = read_file(pid, "stat");
	AUTO_FREE char *children = NULL;
	const char *memory = status ? strstr(status, "\nRssAnon:") : NULL;
	char *next = stat ? strrchr(stat, ')') : NULL, name[32];

	/* Fields 14 to 17: its time in user space and the kernel, and its children's. */
	for (int field = 3; next && field <= 17; field++)
		if ((next = strchr(next + 1, ' ')) && field >= 14)
			cost->cpu_ns +=
				strtoull(next, NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	if (memory)
		cost->anonymous_bytes += strtoull(strchr(memory, ':') + 1, NULL, 10) << 10;
	snprintf(name, sizeof(name), "task/%u/children", pid);
	children = depth < DEPTH_LIMIT ? read_file(pid, name) : NULL;
	next = children;
	for (uint32_t child; next && (child = strtoul(next, &next, 10));)
		add_process(cost, child, depth + 1);
}

struct own_cost own_cost_measure(uint32_t pid)
{
	struct own_cost cost = { 0 };

	add_process(&cost, pid, 0);
	return cost;
}
