/* Where a thread ran: a container, or else a pod, a Slurm job or a systemd unit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	CONTAINER_TEXTS = 10,
	CONTAINER_SHORT_ID = 12, /* characters, as the runtimes show an ID */
	CONTAINER_TITLE_SIZE = 512,
};

/* A text that is not known, or does not apply, is empty and never NULL. */
struct container {
	union {
		/* In the order of the recording's columns. */
		struct {
			const char *id, *name, *image, *runtime;
			const char *pod, *namespace, *pod_uid;
			const char *job, *unit;
			const char *cgroup;
		};
		const char *texts[CONTAINER_TEXTS];
	};
};

#define CONTAINER_NONE ((struct container){ .texts = { [0 ... CONTAINER_TEXTS - 1] = "" } })

#define MARK_NO_CONTAINER "[no container]"

struct container_title {
	char text[CONTAINER_TITLE_SIZE];
};

/* One block, for the caller to free; or NULL. */
struct container *container_copy(const struct container *container);

/* Stands for its ID, or else its job, unit or pod. It stays the same as names become known. */
uint64_t container_key(const struct container *container);

/* "web", "shop/cart-0/app", a short ID, "job 42" or "cron.service"; empty if there is none. */
struct container_title container_title(const struct container *container);
/* "shop/cart-0", or the pod's UID if its name is not known; empty if there is none. */
struct container_title container_pod_title(const struct container *container);

/* Whether `text` is its name, title or whole ID, or what reports call it outside a container. */
bool container_is_named(const struct container *container, const char *text);
bool container_has_id_prefix(const struct container *container, const char *text);
/* `text` is NAMESPACE/NAME, NAME or the UID. */
bool container_is_in_pod(const struct container *container, const char *text);
