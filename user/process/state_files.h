/* The files in which container runtimes keep their state. Only root may read most of them. */
#pragma once

#include "process/cgroup_path.h"

#include <yajl/yajl_tree.h>

enum state_file {
	STATE_DOCKER,
	STATE_DOCKER_MOVED, /* under daemon.json's data-root */
	STATE_DOCKER_SNAP,
	STATE_DOCKER_ROOTLESS,
	STATE_CONTAINERD,
	STATE_CONTAINERD_K3S,
	STATE_CONTAINERD_K0S,
	STATE_CONTAINERD_MICROK8S,
	STATE_CRIO,
	STATE_PODMAN,
	STATE_PODMAN_TRANSIENT,
	STATE_PODMAN_ROOTLESS,
	STATE_RUNC_FOLDER,
	STATE_RUNC,
	STATE_CRUN_FOLDER,
	STATE_CRUN,
	STATE_CRUN_CONFIG,
	STATE_FILES,
};

struct state_request {
	enum state_file file;
	uid_t owner; /* of a rootless container */
	/* What varies in the file's path, in order. Each is the name of one folder or file. */
	char names[2][DRAFT_TEXT_SIZE];
};

/* Call it before a broker starts. That then looks under this root, whichever it is asked for. */
void state_files_share(int host_root);

/* A readable descriptor, or -1. No link leads out of `host_root`, which is -1 for "/". */
int state_file_open(int host_root, const struct state_request *request);

/* The file's JSON, for yajl_tree_free; or NULL if it is absent, half written or past a limit. */
yajl_val state_file_read(int host_root, const struct state_request *request);
/* The same for JSON that a file holds as a string. */
yajl_val state_parse(const char *text);

/* These give NULL if `object` is NULL or has no such member. */
yajl_val state_member(yajl_val object, const char *key);
const char *state_text(yajl_val object, const char *key);
