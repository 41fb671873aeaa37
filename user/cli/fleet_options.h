/* The options of `agent` that say where it pushes and listens. */
#pragma once

#include "agent/fleet_options.h"
#include "base/error.h"

#include <getopt.h>

enum {
	FLEET_OPTION_COUNT = 15
};

extern const struct option fleet_long_options[FLEET_OPTION_COUNT];

struct fleet_options fleet_options_default(void);
void fleet_options_print_help(void);

bool fleet_options_has(int option);
int fleet_options_apply(struct fleet_options *options, int option, const char *value,
			struct error *error);

/* Checks them together, and warns of a token that would cross the network in the clear. */
int fleet_options_check(const struct fleet_options *options, struct error *error);
