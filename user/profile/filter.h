/* Narrows a profile to some of its samples, waits and device work. A zeroed filter keeps
 * everything. */
#pragma once

#include "base/error.h"
#include "profile/moment.h"
#include "profile/profile.h"

#include <regex.h>

struct filter_pattern {
	regex_t regex;
	struct filter_pattern *next;
};

/* An event must pass each kind of test, and passes one by matching any of its values. */
struct filter {
	struct hash_map pids, tids;
	ARRAY(const char *) names; /* of a process or a thread */
	ARRAY(const char *) containers, pods;
	struct filter_pattern *focus, *ignore;
	struct moment from, to;
	bool active; /* only the threads that did work: see waits.h */
};

/* `list` is numbers with commas between. */
int filter_add_ids(struct hash_map *ids, const char *list, struct error *error);

/* `text` is an extended regular expression. */
int filter_add_pattern(struct filter_pattern **patterns, const char *text, struct error *error);

/*
 * Removes what does not pass, and counts it in the profile. Device work is judged by the stack it
 * was attributed to. Patterns see a frame as profile_frame_text spells it, given `lines`.
 */
int filter_apply(const struct filter *filter, bool lines, struct profile *profile,
		 struct error *error);

void filter_clear(struct filter *filter);
