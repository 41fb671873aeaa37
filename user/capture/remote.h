/* The parts of a census that read another process's memory. `memory` is its /proc/PID/mem. */
#pragma once

#include "base/array.h"
#include "base/common.h"
#include "capture/census.h"

/* Records, one after another, each behind its size and aligned to 8 bytes. */
struct remote_records {
	ARRAY(uint64_t) words;
};

/* Appends a zeroed record. It moves when the next is added. NULL if memory runs out. */
void *remote_add_record(struct remote_records *records, size_t size);

/* As bpf_probe_read_user: 0, or a negative errno with `to` zeroed. */
static inline int remote_read(int memory, void *to, size_t size, uint64_t address)
{
	if (pread(memory, to, size, (off_t)address) == (ssize_t)size)
		return 0;
	memset(to, 0, size);
	return -EFAULT;
}

/* Appends the thread's snapshot, and returns it. */
struct wire_snapshot *remote_copy_stack(int memory, const struct wire_census *thread,
					struct remote_records *records);

/* A reader of the Python frames of one process, which sends each code object once. */
struct remote_python;

struct remote_python *remote_python_new(int memory, const struct wire_task *process,
					const struct wire_interpreter *interpreter,
					const struct census_receiver *receiver);
void remote_python_free(struct remote_python *python);

/*
 * Appends the thread's frames, if it has any, and returns the flags for its snapshot. The texts go
 * to the receiver at once, since later threads need them even if this copy is discarded.
 */
uint32_t remote_python_read(struct remote_python *python, const struct wire_census *thread,
			    enum wire_kind trigger, struct remote_records *records);

/* If the copy's futex is part of a GIL that is held, the thread pointer of its holder; or else 0.
 */
uint64_t remote_python_find_gil_holder(const struct remote_python *python,
				       const struct census_copy *copy);

#ifdef REMOTE_HOSTS_BPF
/* What the headers of the BPF programs expect. */
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#undef __noinline
#define __noinline
#define barrier_var(variable) (void)(variable)
#endif
