/* What the outputs say of waits. */
#pragma once

#include "formats/json.h"
#include "formats/words.h"

/* The total of the report's metric, which is wait or wall: "3.20 s off the CPU". */
struct words wait_words_total(const struct report *report);

/* "3.20 s off the CPU: 3.10 s blocked, 100 ms runnable", or empty if there are no waits. */
struct words wait_words_states(const struct totals *totals);

/* As those of words.h, under the metrics wait and wall. */
struct words wait_words_on_emptiness(const struct report *report);
struct words wait_words_on_filters(const struct report *report);

/* The option that would show more, or nothing. */
struct words wait_words_hint(const struct report *report);

/* The text report's table, under the metrics wait and wall. False if memory runs out. */
bool wait_words_print_places(const struct report *report, FILE *out);

/* The summary's object "waits". */
void wait_words_add_summary(yajl_gen json, const struct totals *totals);
