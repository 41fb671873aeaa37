/* What a cgroup's path says of those in it, in the layouts of runtimes, Slurm and systemd. */
#pragma once

#include "base/container.h"

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

enum {
	DRAFT_TEXT_SIZE = 256
};

#define RUNTIME_DOCKER "docker"
#define RUNTIME_CONTAINERD "containerd"
#define RUNTIME_CRIO "cri-o"
#define RUNTIME_PODMAN "podman"

/* A struct container that is being filled in. */
struct container_draft {
	char id[DRAFT_TEXT_SIZE], name[DRAFT_TEXT_SIZE], image[DRAFT_TEXT_SIZE];
	char runtime[DRAFT_TEXT_SIZE];
	char pod[DRAFT_TEXT_SIZE], namespace[DRAFT_TEXT_SIZE], pod_uid[DRAFT_TEXT_SIZE];
	char job[DRAFT_TEXT_SIZE], unit[DRAFT_TEXT_SIZE];
	char cgroup[PATH_MAX]; /* the start of the path, up to the container, job or unit */
	size_t pod_length;     /* of the start of the path that is the pod's cgroup, or 0 */
	uid_t owner;	       /* of a rootless container, or 0 */
};

/*
 * Reads `path` as far as its first container after the `skipped` outermost, or to its end if there
 * is none: then `id` is empty.
 */
void cgroup_path_parse(const char *path, unsigned skipped, struct container_draft *draft);

bool cgroup_path_is_container_id(const char *text);

/* Copies a text into one of the draft's, cut and cleaned. A NULL or empty one changes nothing. */
void container_draft_set(char field[DRAFT_TEXT_SIZE], const char *text);

/* It points into the draft. */
struct container container_draft_view(const struct container_draft *draft);
