#include "record/census_feed.h"

/* On a whole machine files are opened on demand, and the program may have Python built in. */
static void open_program(struct process *process)
{
	struct mapping *first = address_space_next(&process->space, 0);

	if (first)
		process_open(process, first);
}

static bool find_interpreter(void *context, const struct wire_census *thread,
			     struct wire_interpreter *interpreter)
{
	struct census_feed *feed = context;
	struct process *process =
		process_table_get_at(feed->table, &thread->header.task, thread->registers.ip);
	struct python_place place;

	if (!process)
		return false;
	open_program(process);
	place = python_watch_find(feed->python, process);
	if (!place.build)
		return false;
	interpreter->base = place.base;
	interpreter->runtime = place.build->runtime;
	interpreter->layout = place.build->layout;
	return true;
}

static void handle(void *context, const struct wire_header *record)
{
	const struct census_feed *feed = context;

	feed->handler.handle(feed->handler.context,
			     &(struct capture_event){ .kind = CAPTURE_RECORD,
						      .time_ns = record->time_ns,
						      .record = record });
}

int census_feed_run(struct census_feed *feed, struct capture *capture,
		    const struct census_request *request)
{
	return census_take(capture, request,
			   &(struct census_receiver){ find_interpreter, handle, feed });
}
