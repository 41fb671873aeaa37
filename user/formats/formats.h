/* The formats that a profile is written in. See docs/report.md. */
#pragma once

#include "profile/call_tree.h"
#include "profile/metric.h"
#include "profile/totals.h"

struct report {
	const struct profile *profile;
	const struct totals *totals;
	const struct verdict *verdict; /* on idle time; may be NULL */
	struct call_shape shape;
	const char *title; /* clean text, or NULL */
	size_t top;	   /* rows in a table */
	enum call_order order;
	void (*warn)(const char *text); /* tells the user what one format had to leave out */
};

static inline const struct profile_metric *report_metric(const struct report *report)
{
	return &report->profile->metrics.items[report->shape.metric];
}

/* The caller checks `out` for write errors. */
typedef int format_writer(const struct report *report, FILE *out, struct error *error);

format_writer format_text, format_summary, format_folded, format_svg, format_html, format_trace;

/* Always gzipped. */
format_writer format_pprof;

/* The few lines that close a recording. */
format_writer format_brief;

/* Writes the profile as one recording. `path` is an empty file. */
int format_database(const struct profile *profile, const char *path, struct error *error);
