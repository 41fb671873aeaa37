/* Agents' folders among the inputs of `report` and `diff`. */
#pragma once

#include "agent/query.h"
#include "profile/filter.h"

struct history_input {
	bool present; /* some input is one */
	struct query_span span;
	uint64_t now_ns;
};

/* Whether `path` is an agent's folder, or one followed by @FROM..TO. */
bool history_input_is(const char *path);

/* Settles the span, from a lone input's own or else from the filter's. */
int history_input_plan(struct history_input *input, const struct filter *filter, char *const *paths,
		       size_t count, struct error *error);

/* Reads any input, as import_file does. */
int history_input_read(const struct history_input *input, struct profile *profile, const char *path,
		       struct error *error);
