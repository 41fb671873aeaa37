/* The command line of `top`. */
#pragma once

#include "cli/record_options.h"
#include "live/top_view.h"

struct top_options {
	struct record_options record;
	bool batch;
	uint64_t count; /* of printed pages, or 0 for no limit */
	uint64_t rows;
};

/* Returns -1 to go on, or else the exit status. Either way, clear `options->record` afterwards. */
int top_options_parse(int argc, char **argv, struct top_options *options, struct top_view *view);
