/*
 * The options that say which running tasks to watch, for every subcommand that takes them. A zeroed
 * target names nothing.
 */
#pragma once

#include "capture/capture.h"
#include "process/cgroup_scope.h"

#include <getopt.h>

struct target {
	bool all;
	struct id_list pids;
	struct cgroup_scope cgroups;
};

enum {
	TARGET_OPTION_CGROUP = 0x4000,
	TARGET_OPTION_CONTAINER,
	TARGET_OPTION_POD,
	TARGET_OPTION_HOST_ROOT,
};

#define TARGET_SHORT_OPTIONS "ap:"
/* clang-format off */
#define TARGET_LONG_OPTIONS \
	{ "all", no_argument, NULL, 'a' }, \
	{ "pid", required_argument, NULL, 'p' }, \
	{ "cgroup", required_argument, NULL, TARGET_OPTION_CGROUP }, \
	{ "container", required_argument, NULL, TARGET_OPTION_CONTAINER }, \
	{ "pod", required_argument, NULL, TARGET_OPTION_POD }, \
	{ "host-root", required_argument, NULL, TARGET_OPTION_HOST_ROOT }
/* clang-format on */

/* Whether what getopt_long returned is for target_option. */
bool target_has_option(int option);
/* `value` must outlive the target. */
int target_option(struct target *target, int option, const char *value, struct error *error);

/* The options' lines, without a heading. */
void target_print_help(void);

/* A sentence if the options cannot go together, or else NULL. */
const char *target_find_conflict(const struct target *target);

static inline bool target_is_given(const struct target *target)
{
	return target->all || target->pids.ids.count || target->cgroups.selectors.count;
}

/*
 * Looks up the names, which takes privileges, and sets the scope in `capture`, which then points
 * into the target. A recorder also needs `pids`.
 */
int target_resolve(struct target *target, struct capture_options *capture, struct error *error);

/* Appends the processes that a resolved target has now, descendants included, each once. */
int target_list_processes(const struct target *target, struct id_list *pids);

/* The target in words, for the caller to free. */
char *target_describe(const struct target *target);

void target_clear(struct target *target);
