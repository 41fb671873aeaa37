/* The programs' maps of cgroups: those in scope, and the places whose paths have been sent. */
#pragma once

#include "capture/capture.h"

static inline bool capture_follows_cgroups(const struct capture_options *options)
{
	return options->cgroups && options->cgroups->selectors.count;
}

/* Before the programs are loaded. */
void capture_configure_cgroups(struct programs *programs, const struct capture_options *options);

/* Replaces the cgroups in scope. */
int capture_set_cgroups(struct capture *capture, const struct cgroup_scope *scope);

/* Its paths will be sent again before it is next stamped on a record. */
void capture_forget_place(struct capture *capture, uint64_t place);
