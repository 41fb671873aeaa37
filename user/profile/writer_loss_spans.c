/* Stores when losses happened, so that a report on part of a history can count only its own. */
#include "base/clock.h"
#include "profile/schema.h"
#include "profile/writer_state.h"

/* Some names are missing in every second, and are not worth a row for each. */
#define ROUTINE_SPAN_NS (10 * NS_PER_SECOND)

static void store_span(struct profile_writer *writer, const char *name,
		       const struct loss_span_row *row, uint64_t end_ns)
{
	store_run(&writer->store, &writer->statements.loss_span,
		  "REPLACE INTO loss_spans VALUES(?, ?, ?, ?, ?)", "iiiti", (int64_t)row->id,
		  (int64_t)row->start_ns, (int64_t)end_ns, name,
		  (int64_t)MIN(row->count, INT64_MAX));
}

void profile_writer_loss_span(struct profile_writer *writer, const char *name, uint64_t start_ns,
			      uint64_t end_ns, uint64_t count)
{
	store_span(writer, name,
		   &(struct loss_span_row){ ++writer->loss_span_count, start_ns, count }, end_ns);
}

void profile_writer_dated_loss(struct profile_writer *writer, enum loss_cause cause,
			       uint64_t start_ns, uint64_t end_ns, uint64_t count)
{
	const struct loss_description *loss = loss_describe(cause);

	writer->loss_totals[cause] += count;
	profile_writer_named_loss(writer, loss->name, schema_loss_kind(loss->kind), loss->text,
				  count);
	profile_writer_loss_span(writer, loss->name, start_ns, end_ns, count);
}

void writer_date_losses(struct profile_writer *writer, uint64_t time_ns)
{
	time_ns = MAX(time_ns, writer->committed_ns);
	for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
		const struct loss_description *loss = loss_describe(cause);
		struct loss_span_row *row = &writer->loss_spans[cause];
		bool routine = loss->kind == LOST_NAMES || loss->kind == LOST_STACKS ||
			       loss->kind == LOST_PYTHON;

		if (!writer->losses[cause])
			continue;
		if (!routine || !row->id || time_ns > row->start_ns + ROUTINE_SPAN_NS)
			*row = (struct loss_span_row){ ++writer->loss_span_count,
						       writer->committed_ns, 0 };
		row->count += writer->losses[cause];
		store_span(writer, loss->name, row, time_ns);
	}
	writer->committed_ns = time_ns;
}
