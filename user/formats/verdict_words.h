/* The verdict's sentences. One with nothing to say is empty. */
#pragma once

#include "formats/verdict.h"
#include "gpu/verdict.h"

#define VERDICT_CAUSE_SIZE 2048

static inline bool report_has_verdict(const struct report *report)
{
	return report->verdict && report->verdict->devices.count;
}

const char *verdict_part_name(enum idle_part part);

struct words verdict_on_time(const struct verdict *verdict);
struct words verdict_on_parts(const struct verdict *verdict);
struct words verdict_on_stragglers(const struct verdict *verdict);

/* "312 samples", if the cause rests on any. */
struct words verdict_on_witnesses(const struct verdict_cause *cause);

/* The frames that say the most: "step (train.py) > load (train.py) > ... > get (queue.py)". */
void verdict_spell_cause(const struct verdict_cause *cause, char text[VERDICT_CAUSE_SIZE]);

/* Calls `say` with what limits the verdict. `whole` adds what only bears on the metric's stacks. */
void verdict_each_remark(const struct report *report, bool whole,
			 void (*say)(void *context, const char *text), void *context);
