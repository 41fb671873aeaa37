/*
 * Finds the gaps in the union of each device's work, and makes the metric gpu-idle of them. Its
 * events are weighted samples that cover the gaps exactly, each under the mark of its part. They
 * are made before any filter, which can then only remove some. See docs/idle.md.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define IDLE_METRIC_NAME "gpu-idle"

enum idle_part {
	IDLE_HOST_LATE, /* before the launch that ended the gap began */
	IDLE_IN_CALL,
	IDLE_QUEUED, /* after that call returned */
	IDLE_IN_GRAPH,
	IDLE_UNKNOWN,
	IDLE_PARTS
};

/* Host-late time that no stack accounts for. */
enum idle_blank {
	IDLE_OFF_CPU,	  /* the thread was not running, and waits were not recorded */
	IDLE_NOT_SAMPLED, /* too brief, or its samples were lost */
	IDLE_NO_FRAMES,	  /* a trace has none open */
	IDLE_NOT_STARTED, /* the thread or its process came later */
	IDLE_BLANKS
};

/* An operation. */
struct idle_span {
	uint64_t start_ns, end_ns;
	uint32_t device, thread;
	uint32_t operation; /* an index, until a filter is applied */
	bool is_communication;
	bool follows_hole; /* the time since the device's last work was not all recorded */
};

/* A sample or a wait that host-late time rests on. */
struct idle_witness {
	uint64_t time_ns;
	uint32_t thread, stack; /* as in the events that it gave rise to */
};

struct idle {
	bool is_known;		       /* false with no device work, or in a filtered copy */
	bool is_filtered_copy;	       /* which may lack work that the devices did */
	ARRAY(struct idle_span) spans; /* by device, then by start */
	ARRAY(struct idle_witness) witnesses;
	uint32_t parts[IDLE_PARTS], blanks[IDLE_BLANKS]; /* the stacks of their marks */
	uint64_t estimated_ns; /* split between call and queue by another call's duration */
};

/*
 * Lists the metric, still empty, if the profile has device work, or if it is `asked` for and no
 * import has its name. That sets the profile's `idle_metric`.
 */
int idle_list_metric(struct profile *profile, const char *asked, struct error *error);

/* Fills it, after backward_hand_over. Clear `idle` even after a failure. */
int idle_analyze(struct profile *profile, struct idle *idle, struct error *error);
void idle_clear(struct idle *idle);
