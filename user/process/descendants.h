/* Finds the running descendants of some processes, while they go on forking. */
#pragma once

#include "process/procfs.h"

/*
 * Calls `add` for each root and then each descendant, parents first. Once `add` has returned for a
 * process, its later children are the caller's to notice. Stops at the first failure of `add`.
 */
int descendants_visit(const struct id_list *roots, int (*add)(void *context, uint32_t pid),
		      void *context);
