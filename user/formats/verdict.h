/* The verdict on idle time, as the text report, the summary and the viewer give it. */
#pragma once

#include "formats/formats.h"
#include "formats/json.h"
#include "formats/words.h"

/* Each of these does nothing unless the report has a verdict on some device. */
void verdict_print(const struct report *report, FILE *out);
void verdict_print_brief(const struct report *report, FILE *out);
void verdict_add_to_summary(yajl_gen json, const struct report *report);
void verdict_add_to_page(yajl_gen json, const struct report *report);

/* Calls `say` with what a reader of the idle time must know, if that is the report's metric. */
void verdict_each_caveat(const struct report *report, void (*say)(void *context, const char *text),
			 void *context);

/* Why the metric has no weight, if the filters are not the cause. */
struct words verdict_on_emptiness(const struct report *report);
