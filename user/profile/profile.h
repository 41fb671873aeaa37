/*
 * One or more recordings, merged in memory. Times are nanoseconds since the epoch. Texts are clean
 * and live as long as the profile. Every ID is valid: entry 0 of a table stands for "unknown".
 */
#pragma once

#include "base/interner.h"
#include "profile/model.h"
#include "profile/stack_tree.h"

/* The most frames in one stack. */
#define PROFILE_DEPTH_LIMIT 20000

/* The note by which a copy says that it was made under filters. */
#define PROFILE_FILTERED_NOTE                                                                      \
	"This is a filtered copy of a recording. Its losses are those of the whole."

/* How a note on a gap in a history starts. It names nothing that a filter could hide. */
#define PROFILE_GAP_NOTE "Nothing was recorded"

/* An index into a profile's metrics: see metric.h. */
enum metric {
	METRIC_CPU,  /* in samples */
	METRIC_GPU,  /* in nanoseconds */
	METRIC_WAIT, /* in nanoseconds */
	METRIC_WALL, /* waits and CPU samples, in nanoseconds */
	METRIC_FIRST_IMPORTED,
};

struct profile_metric {
	const char *name;	 /* "cpu", "gpu", or the source's: "cycles", "alloc_space" */
	const char *unit;	 /* "samples", "nanoseconds", "bytes", "count", or the source's */
	unsigned decimals;	 /* weights are whole numbers of 10^-decimals of the unit */
	uint64_t total, removed; /* of an imported metric: before a filter, and what that took */
};

/* One recording that was read. Its texts may be empty, but are never NULL. */
struct profile_source {
	const char *command, *target, *host, *kernel, *user;
	uint32_t rate_hz, cpus;	   /* 0 in an import */
	uint64_t start_ns, end_ns; /* both 0 if the source has no times */
	uint64_t gap_ns;	   /* the sum of its gaps */
	bool complete, damaged;
};

/* A time within a merged recording in which none of its parts ran. */
struct profile_gap {
	uint64_t start_ns, end_ns;
	uint32_t source; /* an index */
};

struct profile_module {
	const char *path, *build_id;
};

struct profile_device {
	const char *uuid, *name;
};

struct profile_label {
	const char *key, *value;
};

struct profile_loss {
	const char *name, *kind, *text;
	uint64_t count;
};

/* When some of a loss's count happened. Of most causes, only an agent's files tell. */
struct profile_loss_span {
	uint64_t start_ns, end_ns, count;
	const char *name;
};

struct sourced_process {
	struct profile_process process;
	uint32_t source; /* an index */
};

struct attributed_operation {
	struct profile_operation operation;
	uint32_t stack; /* its launch's, or one that stands in for it, or 0 */
	bool estimated;
};

struct profile {
	ARRAY(struct profile_source) sources;
	ARRAY(struct profile_gap) gaps; /* by source, then by time */
	ARRAY(struct profile_label) labels;
	ARRAY(struct profile_loss) losses;
	ARRAY(struct profile_loss_span) loss_spans;
	ARRAY(const char *) notes;

	/* Indexed by ID. A stack's parent has a lower ID. */
	ARRAY(struct profile_module) modules;
	ARRAY(struct profile_frame) frames;
	ARRAY(struct stack_node) stacks;
	ARRAY(struct sourced_process) processes;
	ARRAY(struct container) containers; /* merged by their keys; 0 has only empty texts */
	ARRAY(struct profile_thread) threads;
	ARRAY(struct profile_device) devices;
	ARRAY(struct profile_launch) launches;
	ARRAY(struct profile_metric) metrics;

	ARRAY(struct profile_sample) samples;
	ARRAY(struct attributed_operation) operations;
	ARRAY(struct weighted_sample) weighted;
	ARRAY(struct profile_wait) waits; /* in no order of time */

	/* Worked out after loading, and never stored: see gpu/idle.h and gpu/backward.h. */
	uint32_t idle_metric;	    /* the last metric, or 0 if there is none */
	struct hash_map own_stacks; /* of a stack that was put beneath another thread's */

	/* What a filter left, and what it took away. */
	bool is_history; /* it was read for the range, which is settled */
	bool filtered, tasks_filtered;
	uint64_t from_ns, to_ns;
	uint64_t removed_samples, removed_wait_ns, removed_gpu_ns;

	uint64_t read_gpu_ns, read_wait_ns; /* bounded, so that no sum of durations overflows */
	struct interner texts;
	struct hash_map label_places, loss_places, known_notes, device_ids; /* by text's address */
	struct hash_map container_ids;					    /* by container_key */
};

/* Every profile has these frames, and a stack of each alone with the same ID. */
enum {
	PROFILE_TRUNCATED = 1,
	PROFILE_NO_LAUNCH_STACK = 2,
};

/* Returns NULL if memory runs out. */
struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* Returns a clean copy, the same one for the same text, or NULL if memory runs out. */
const char *profile_text(struct profile *profile, const char *text, size_t size);

/* These take texts from profile_text, merge repeats, and are false if memory runs out. */
bool profile_add_label(struct profile *profile, const char *key, const char *value);
bool profile_add_loss(struct profile *profile, const struct profile_loss *loss);
bool profile_add_note(struct profile *profile, const char *text);

/* Keeps only the first `count`. */
void profile_drop_notes(struct profile *profile, size_t count);

/* Takes from the losses those that are known to lie outside the filter's range. */
void profile_narrow_losses(struct profile *profile);

/* The time from the first recording's start to the last one's end, within the filter's range. */
void profile_span(const struct profile *profile, uint64_t *start_ns, uint64_t *end_ns);

/*
 * The command or target of a source, for a file that may be shared. They hold the command lines of
 * processes that a filter of tasks removed, so under one they are withheld.
 */
static inline const char *profile_shared_text(const struct profile *profile, const char *text)
{
	return profile->tasks_filtered ? "" : text;
}

/* The highest rate among the recordings. */
uint32_t profile_rate_hz(const struct profile *profile);

bool profile_is_truncation(const struct profile_frame *frame);

/* Says of each stack whether it is not whole. The caller frees it; NULL if memory runs out. */
bool *profile_find_cut_stacks(const struct profile *profile);

/* A frame as people read it, such as "step (train.py:12)", for the caller to free. */
char *profile_frame_text(const struct profile_frame *frame, bool lines);

static inline const struct sourced_process *profile_process_of(const struct profile *profile,
							       uint32_t thread)
{
	return &profile->processes.items[profile->threads.items[thread].process];
}

static inline const struct container *profile_container_of(const struct profile *profile,
							   uint32_t thread)
{
	return &profile->containers.items[profile->threads.items[thread].container];
}
