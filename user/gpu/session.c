#include "gpu/session.h"

#include "base/clock.h"
#include "base/text.h"
#include "gpu/batch_reader.h"
#include "gpu/device_clock.h"
#include "gpu/launches.h"
#include "gpu/names.h"
#include "profile/rotation.h"

#include <stdarg.h>

#define HELD_MOST (1 << 16)
#define HOLD_NS (2 * NS_PER_SECOND)
#define DURATION_MOST_NS (NS_PER_SECOND * 24 * 3600)
#define IN_FLIGHT_NS NS_PER_SECOND /* work launched this late may well outlast a recording */
#define SILENCE_NS (10 * NS_PER_SECOND)
#define SILENT_LAUNCHES 1000

/* Each is given once. The first are the values of enum batch_status. */
enum warning {
	WARNING_FORMAT = BATCH_BYPASSED + 1,
	WARNING_SILENCE,
};

/* An operation can come before its launch has returned, or its device has been described. */
struct held_operation {
	struct profile_operation operation; /* `device` is still the process's number for it */
	uint64_t time_ns;
	uint32_t correlation, outer_correlation;
};

struct gpu_session {
	struct profile_writer *writer;
	struct gpu_source source;
	struct device_clock clock;
	struct launches launches;
	struct device_names names;
	struct queue held;

	struct gpu_contact contact;
	uint64_t sequence;
	struct batch_totals expected; /* of the next batch, if nothing is lost meanwhile */
	bool working, flushed_at_exit, has_operations, silent_long;
	bool bypass_counted;			   /* in this file */
	uint64_t silent_launches, silent_since_ns; /* of kernels, since the last operation */
	unsigned warnings;
};

/* What the records of a batch have said so far. */
struct reading {
	uint64_t time_ns;
	enum batch_backend backend;
	uint32_t thread, ranges, last_correlation;
	unsigned name_count;
	uint32_t frames[BATCH_NAMES_MOST];
};

struct gpu_session *gpu_session_new(struct profile_writer *writer, const struct gpu_source *source)
{
	struct gpu_session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	session->writer = session->names.writer = writer;
	session->source = *source;
	session->held.item_size = sizeof(struct held_operation);
	launches_init(&session->launches, writer);
	return session;
}

void gpu_session_free(struct gpu_session *session)
{
	if (!session)
		return;
	launches_clear(&session->launches);
	names_clear(&session->names);
	queue_clear(&session->held);
	free(session);
}

PRINTF_LIKE(3, 4)
static void warn(struct gpu_session *session, unsigned warning, const char *format, ...)
{
	char message[768];
	va_list arguments;
	int length;

	if (session->warnings & 1u << warning)
		return;
	session->warnings |= 1u << warning;
	length = sprintf(message, "GPU work of process %u is missing: ", session->source.pid);
	va_start(arguments, format);
	vsnprintf(message + length, sizeof(message) - length, format, arguments);
	va_end(arguments);
	text_sanitize(message);
	profile_writer_note(session->writer, "%s", message);
	session->source.warn(session->source.context, message);
}

static void read_status(struct gpu_session *session, const struct batch_text *status)
{
	const char *text = status->text;

	session->working =
		status->record.detail == BATCH_WORKING || status->record.detail == BATCH_BYPASSED;
	switch (status->record.detail) {
	case BATCH_WORKING:
		break;
	case BATCH_NO_LIBRARY:
		warn(session, BATCH_NO_LIBRARY,
		     "it cannot load %.256s. Set STACKFUSE_CUPTI in its environment to the "
		     "libcupti.so "
		     "of its CUDA release.",
		     *text ? text : "CUPTI");
		break;
	case BATCH_REFUSED:
		warn(session, BATCH_REFUSED,
		     "%.256s holds CUPTI, which serves one client at a time. Run it without that "
		     "tool.",
		     *text ? text : "another profiler or debugger");
		break;
	case BATCH_TAKEN_OVER:
		warn(session, BATCH_TAKEN_OVER,
		     "another profiler in it, such as torch.profiler, has taken CUPTI over. Run it "
		     "without that profiler.");
		break;
	case BATCH_BYPASSED:
		warn(session, BATCH_BYPASSED,
		     "any that it queues with %.256s, which bypasses the OpenCL layer.", text);
		profile_writer_loss(session->writer, LOSS_GPU_BYPASSED, !session->bypass_counted);
		session->bypass_counted = true;
		break;
	default:
		warn(session, BATCH_FAILED, "%.256s.", text);
	}
}

static void warn_of_silence(struct gpu_session *session)
{
	warn(session, WARNING_SILENCE,
	     "it launches kernels, but CUPTI gives no records of them. Another profiler in it may "
	     "have taken them, or its CUPTI may be older than the GPU.");
}

static void count_growth(struct gpu_session *session, enum loss_cause cause, uint64_t expected,
			 uint64_t found)
{
	if (found > expected)
		profile_writer_loss(session->writer, cause, found - expected);
}

/* The first batch only gives the totals to count from: the rest was before our time. */
static void read_totals(struct gpu_session *session, const struct batch_totals *found)
{
	const struct batch_totals *expected = session->sequence ? &session->expected : found;

	count_growth(session, LOSS_GPU_MISSED, expected->operations, found->operations);
	count_growth(session, LOSS_GPU_MISSED_NS, expected->operations_ns, found->operations_ns);
	count_growth(session, LOSS_GPU_DROPPED, expected->dropped_operations,
		     found->dropped_operations);
	count_growth(session, LOSS_GPU_FOREIGN_BUFFER, expected->foreign_buffers,
		     found->foreign_buffers);
	count_growth(session, LOSS_GPU_BROKEN_BUFFER, expected->broken_buffers,
		     found->broken_buffers);
	count_growth(session, LOSS_GPU_RANGE, expected->dropped_ranges, found->dropped_ranges);
	session->expected = *found;
}

static uint32_t find_thread(const struct gpu_session *session, uint32_t inner_tid)
{
	return session->source.find_thread(session->source.context, inner_tid);
}

static void read_launch(struct gpu_session *session, struct reading *reading,
			const struct batch_launch *record)
{
	struct profile_launch launch = {
		.start_ns = reading->time_ns,
		.thread = reading->thread ?: find_thread(session, 0),
		.correlation = record->correlation,
		.launch_class = record->launch_class,
		.ranges = reading->ranges,
		.probability = record->probability,
	};
	uint64_t duration_ns = record->end_ns - record->start_ns;

	if (device_clock_convert(&session->clock, record->start_ns, &launch.start_ns) &&
	    duration_ns <= DURATION_MOST_NS)
		launch.end_ns = launch.start_ns + duration_ns;
	/* Every OpenCL command has an event, so its work is missed as a kernel's is. */
	launches_add(&session->launches, reading->time_ns, launch,
		     record->record.detail |
			     (reading->backend == BATCH_OPENCL ? BATCH_OF_KERNEL : 0));
	reading->last_correlation = record->correlation;
	if (reading->backend != BATCH_CUDA || !(record->record.detail & BATCH_OF_KERNEL))
		return;
	if (!session->silent_launches++)
		session->silent_since_ns = reading->time_ns;
	/* Launches must go on: a captured graph, or a queue behind a long kernel, is one burst. */
	if (session->silent_launches >= SILENT_LAUNCHES &&
	    session->silent_since_ns + SILENCE_NS < reading->time_ns)
		session->silent_long = true;
}

/* Work is kept whatever its times say. What cannot be true of them is replaced, and counted. */
static void place(struct gpu_session *session, const struct batch_operation *record,
		  uint64_t time_ns, struct profile_operation *operation)
{
	bool placed = device_clock_convert(&session->clock, record->start_ns, &operation->start_ns);
	uint64_t duration_ns = record->end_ns - record->start_ns;
	uint64_t most_ns = placed ? time_ns + 2 * NS_PER_SECOND - operation->start_ns
				  : MIN(time_ns, DURATION_MOST_NS);

	if (record->start_ns && record->end_ns >= record->start_ns && duration_ns <= most_ns) {
		operation->duration_ns = duration_ns;
		profile_writer_loss(session->writer, LOSS_GPU_MISPLACED, !placed);
	} else {
		profile_writer_loss(session->writer, LOSS_GPU_UNTIMED, 1);
	}
	if (!placed)
		operation->start_ns = time_ns - operation->duration_ns;
}

/* Returns false, unless it is `due`, if more may yet be learned about the operation. */
static bool write_operation(struct gpu_session *session, struct held_operation *held, bool due)
{
	struct launches *launches = &session->launches;
	/* A match is kept: once a launch has had its work, it is soon forgotten. */
	bool matched = held->operation.launch ||
		       launches_match(launches, held->correlation, &held->operation) ||
		       launches_match(launches, held->outer_correlation, &held->operation);
	struct profile_operation operation = held->operation;
	bool awaits_launch = !matched && (held->correlation || held->outer_correlation);

	if (!due && (awaits_launch || !names_know_device(&session->names, operation.device)))
		return false;
	if (!matched &&
	    !launches_match_stack(launches, held->time_ns, held->correlation, &operation) &&
	    !launches_match_stack(launches, held->time_ns, held->outer_correlation, &operation)) {
		operation.thread = find_thread(session, 0);
		profile_writer_loss(session->writer, LOSS_GPU_NO_LAUNCH, 1);
	}
	operation.device = names_device(&session->names, operation.device, session->source.pid);
	profile_writer_operation(session->writer, &operation);
	return true;
}

static void release_held(struct gpu_session *session, uint64_t time_ns)
{
	struct held_operation *held;

	while ((held = queue_oldest(&session->held)) &&
	       write_operation(session, held,
			       held->time_ns + HOLD_NS < time_ns ||
				       queue_count(&session->held) == HELD_MOST))
		queue_pop(&session->held);
}

static void read_operation(struct gpu_session *session, const struct reading *reading,
			   const struct batch_operation *record)
{
	struct held_operation *room, held = {
		.operation = {
			.kind = record->record.detail == BATCH_COPY	? OPERATION_COPY
				: record->record.detail == BATCH_MEMSET ? OPERATION_MEMSET
									: OPERATION_KERNEL,
			.frame = reading->frames[record->name],
			.device = record->device,
			.stream = record->stream,
			.graph = record->graph,
			.bytes = MIN(record->bytes, INT64_MAX),
		},
		.time_ns = reading->time_ns,
		.correlation = record->correlation,
		.outer_correlation = record->outer_correlation,
	};

	session->expected.operations++;
	session->expected.operations_ns += batch_duration_ns(record);
	session->has_operations = true;
	session->silent_launches = 0;
	session->silent_long = false;
	place(session, record, reading->time_ns, &held.operation);
	if (write_operation(session, &held, false))
		return;
	if (queue_count(&session->held) == HELD_MOST)
		release_held(session, reading->time_ns);
	if ((room = queue_push(&session->held)))
		*room = held;
	else
		write_operation(session, &held, true);
}

static void read_record(struct gpu_session *session, struct reading *reading,
			const struct batch_record *record)
{
	const struct batch_text *text = (const void *)record;
	const struct batch_number *number = (const void *)record;

	switch (record->kind) {
	case BATCH_STATUS:
		read_status(session, text);
		break;
	case BATCH_DEVICE:
		names_describe_device(&session->names, (const void *)record);
		break;
	case BATCH_NAME:
		reading->frames[reading->name_count++] = names_work(&session->names, text->text);
		break;
	case BATCH_THREAD:
		reading->thread = find_thread(session, number->number);
		reading->ranges = 0;
		break;
	case BATCH_RANGES:
		reading->ranges = names_ranges(&session->names, text);
		break;
	case BATCH_LAUNCH:
		read_launch(session, reading, (const void *)record);
		break;
	case BATCH_ALIAS:
		launches_add_alias(&session->launches, reading->time_ns, number->number,
				   reading->last_correlation);
		break;
	case BATCH_OPERATION:
		read_operation(session, reading, (const void *)record);
		break;
	default:
		break;
	}
}

/* A shim that another collector turned on in time has still sent that one its first work. */
static void note_contact(struct gpu_contact *contact, const struct batch_header *header,
			 uint64_t time_ns)
{
	if (!contact->first_ns) {
		contact->first_ns = time_ns;
		contact->is_late = header->flags & BATCH_LATE || header->totals.operations;
	} else if (!contact->traced_ns) {
		contact->traced_ns = time_ns;
	}
}

struct gpu_contact gpu_session_contact(const struct gpu_session *session)
{
	return session->contact;
}

void gpu_session_add_batch(struct gpu_session *session, uint64_t time_ns, const void *bytes,
			   size_t size)
{
	const struct batch_header *header = bytes;
	struct reading reading = { .time_ns = time_ns };
	int fault = batch_check(bytes, size);

	if (fault) {
		profile_writer_loss(session->writer, LOSS_GPU_BATCH_MALFORMED, 1);
		if (fault == -EPROTONOSUPPORT)
			warn(session, WARNING_FORMAT,
			     "its shim is of a later release. Record with that release of "
			     "stackfuse.");
		return;
	}
	if (header->sequence <= session->sequence)
		return;
	reading.backend = header->backend;
	note_contact(&session->contact, header, time_ns);
	read_totals(session, &header->totals);
	session->sequence = header->sequence;
	session->working = true;
	session->flushed_at_exit = header->flags & BATCH_EXITING;
	device_clock_update(&session->clock, header, time_ns);
	batch_for_each(header, record)
		read_record(session, &reading, record);
	release_held(session, time_ns);
}

void gpu_session_add_stack(struct gpu_session *session, uint64_t time_ns, uint32_t correlation,
			   uint32_t thread, uint32_t stack)
{
	launches_add_stack(&session->launches, time_ns, correlation, thread, stack);
}

void gpu_session_expire(struct gpu_session *session, uint64_t time_ns)
{
	release_held(session, time_ns);
	launches_expire(&session->launches, time_ns);
	if (session->working && session->silent_long)
		warn_of_silence(session);
}

void gpu_session_carry(struct gpu_session *session, struct profile_writer *earlier)
{
	session->bypass_counted = false;
	names_carry(&session->names, earlier);
	launches_carry(&session->launches, earlier, find_thread(session, 0));
	for (uint64_t number = session->held.first; number < session->held.end; number++) {
		struct held_operation *held = queue_at(&session->held, number);
		struct profile_operation *operation = &held->operation;

		operation->frame =
			profile_writer_carry_frame(session->writer, earlier, operation->frame);
		operation->launch = operation->thread = 0;
	}
}

void gpu_session_finish(struct gpu_session *session, uint64_t time_ns, bool exited)
{
	uint64_t overdue_ns = exited ? UINT64_MAX : time_ns - MIN(time_ns, IN_FLIGHT_NS);
	bool cut_short = exited && session->working && !session->flushed_at_exit;

	release_held(session, UINT64_MAX);
	launches_count_workless(&session->launches, overdue_ns);
	launches_clear(&session->launches);
	profile_writer_loss(session->writer, LOSS_GPU_LAST_BATCH, cut_short);
	if (session->working && !cut_short && !session->has_operations &&
	    session->silent_launches && session->silent_since_ns <= overdue_ns)
		warn_of_silence(session);
	session->working = false;
}
