/*
 * The probes of one process's shim. Attaching can wait on the kernel and detaching always does, so
 * each attachment has a thread of its own.
 */
#pragma once

#include "binary/probes.h"
#include "capture/capture.h"

struct attachment;

/*
 * `stacks` is a request as bpf/probes.h describes it. Returns -ENOENT if the binary is no shim, and
 * -EINVAL if its probes are not safe to attach to.
 */
int attachment_new(struct capture *capture, uint32_t pid, struct binary *shim, unsigned stacks,
		   struct attachment **attachment);

/* Starts to attach. */
void attachment_start(struct attachment *attachment);

/* 0 once it is attached, -EINPROGRESS before, or why it failed. */
int attachment_result(const struct attachment *attachment);

/*
 * The kernel ties the probes to one thread, and takes them out once that has ended, even if the
 * process lives on. Returns 0 until it has been chosen.
 */
uint32_t attachment_thread(const struct attachment *attachment);

/* Starts to detach. True once that is done, so that freeing will not wait. */
bool attachment_detach(struct attachment *attachment);

void attachment_free(struct attachment *attachment);
