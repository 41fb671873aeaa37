/* Feeds the snapshots of a census to the tracker, as if they had come through the rings. */
#pragma once

#include "capture/census.h"
#include "process/table.h"
#include "record/python_watch.h"

struct census_feed {
	struct process_table *table;
	struct python_watch *python;
	struct capture_handler handler;
};

int census_feed_run(struct census_feed *feed, struct capture *capture,
		    const struct census_request *request);
