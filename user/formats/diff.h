/* The formats that a comparison is written in. See docs/diff.md. */
#pragma once

#include "formats/words.h"
#include "profile/comparison.h"

struct diff_report {
	const struct comparison *comparison;
	const char *title; /* clean text, or NULL */
	size_t top;	   /* rows in a table */
};

/* The caller checks `out` for write errors. */
typedef int diff_writer(const struct diff_report *report, FILE *out, struct error *error);

diff_writer diff_text, diff_summary, diff_folded, diff_svg, diff_html;

/* "old/1.db and 2 more runs" */
struct words diff_words_side(const struct comparison *comparison, enum side side);

/* A weight, as "3.10 s" or "1,200 samples"; and a change's value, which may be a share. */
struct words diff_words_weight(const struct comparison *comparison, double weight);
struct words diff_words_value(const struct comparison *comparison, double value);

/* "+12.3%", "new" or "gone"; and "±4.0%", which is empty for what is new or was not tested. */
struct words diff_words_change(const struct change *change);
struct words diff_words_noise(const struct change *change);

/* "+12.3%, beyond the noise of ±4.0%" */
struct words diff_words_verdict(const struct change *change);

/* Calls `say` with each thing that a reader must know; and with the lines of the gate's verdict. */
void diff_each_caveat(const struct comparison *comparison,
		      void (*say)(void *context, const char *text), void *context);
void diff_each_verdict(const struct comparison *comparison,
		       void (*say)(void *context, const char *text), void *context);
