/*
 * The commands between their launch and their report. Each has a slot, which its event's callback
 * finds by a ticket and not a pointer: a runtime may call back late, twice, never, or in a forked
 * child, and none of that may touch a slot that has passed to another command.
 */
#include "shim/opencl/alignment.h"
#include "shim/opencl/layer.h"
#include "shim/outbox.h"

#define SLOTS (1 << 18)
#define FINISHED_MOST (1 << 16)	       /* if the shim's thread gets no CPU */
#define ABANDONED_NS (600 * SECOND_NS) /* PoCL never calls back for a failed command */
#define EXIT_WAIT_NS (SECOND_NS / 2)   /* a callback may come well after clFinish has returned */
#define RECENT 1024		       /* events and queues that are remembered for that wait */
#define NAME_PLACES (1 << 17)
#define NAMES_SIZE (8 << 20)

struct slot {
	union {
		struct {
			uint64_t called_ns, returned_ns; /* while it is pending */
		};
		struct offset_bounds bounds;
	};
	uint64_t start_ns, end_ns, bytes;
	const char *name;
	uint32_t correlation, stream;
	uint32_t next; /* in the list of free or of finished slots; slot 0 ends it */
	uint8_t device, kind;
	bool pending : 1, in_order : 1;
	bool is_over : 1; /* only its callback is still to come */
};

static struct {
	pthread_mutex_t lock; /* never held across a call of the runtime or the core */
	uint32_t correlation;
	uint32_t used, first_free, suspect;
	uint32_t first_finished, last_finished, finished;
	_Atomic uint32_t pending;
	_Atomic bool exiting;
	int64_t offsets_ns[BATCH_DEVICES_MOST + 1];

	/* By a hash, and each evicts the last. An event is only compared, since it may be gone. */
	struct recent_event {
		cl_event event;
		uint32_t number, correlation;
	} events[RECENT];
	struct progress {
		uint32_t stream;
		uint64_t time_ns; /* the commands that it held then are over */
	} progress[RECENT];

	/* A kernel may be released, and its name with it, before its work is reported. */
	uint32_t name_count, names_size;
	uint32_t name_places[NAME_PLACES]; /* a hash table of offsets, each plus one */
	char names[NAMES_SIZE];

	_Alignas(64) struct slot slots[SLOTS];
} * commands;

bool commands_load(void)
{
	commands = map_wiped_on_fork(sizeof(*commands));
	return commands;
}

static const char *keep_name(const char *name, size_t length, uint64_t hash)
{
	char *copy = commands->names + commands->names_size;
	uint32_t *place;

	for (; *(place = &commands->name_places[hash % NAME_PLACES]); hash++) {
		const char *known = commands->names + *place - 1;

		if (strncmp(known, name, length) == 0 && !known[length])
			return known;
	}
	if (commands->name_count == NAME_PLACES / 2 || commands->names_size + length >= NAMES_SIZE)
		return "[too many names]";
	*place = commands->names_size + 1;
	commands->name_count++;
	commands->names_size += length + 1;
	return memcpy(copy, name, length);
}

/* The latest to be freed goes first, so that memory follows the work in flight. 0 if all are out.
 */
static uint32_t take_slot(uint64_t now_ns)
{
	uint32_t number = commands->first_free;
	const struct slot *suspect;

	if (number) {
		commands->first_free = commands->slots[number].next;
		return number;
	}
	if (commands->used < SLOTS - 1)
		return ++commands->used;
	commands->suspect = commands->suspect % (SLOTS - 1) + 1;
	suspect = &commands->slots[commands->suspect];
	if (!suspect->pending || suspect->called_ns + ABANDONED_NS > now_ns)
		return 0;
	poke(commands->pending, peek(commands->pending) - 1);
	return commands->suspect;
}

static void free_slots(uint32_t first, uint32_t last)
{
	commands->slots[last].next = commands->first_free;
	commands->first_free = first;
}

static struct shim_operation describe(const struct slot *slot, int64_t offset_ns)
{
	struct shim_operation operation = {
		.record = { .record.detail = slot->kind,
			    .device = slot->device,
			    .bytes = slot->bytes,
			    .correlation = slot->correlation,
			    .stream = slot->stream },
		.name = slot->name,
	};

	/* One offset for both ends, so that the duration stays the runtime's own. */
	if (slot->end_ns) {
		offset_ns = alignment_fit(offset_ns, slot->bounds);
		operation.record.start_ns = slot->start_ns + offset_ns;
		operation.record.end_ns = slot->end_ns + offset_ns;
	}
	return operation;
}

static void report_finished(void)
{
	struct shim_operation operations[32];
	int64_t offsets_ns[COUNT_OF(commands->offsets_ns)];
	uint32_t first, last;
	size_t count = 0;

	pthread_mutex_lock(&commands->lock);
	first = commands->first_finished;
	last = commands->last_finished;
	commands->first_finished = commands->finished = 0;
	memcpy(offsets_ns, commands->offsets_ns, sizeof(offsets_ns));
	pthread_mutex_unlock(&commands->lock);
	if (!first)
		return;
	for (uint32_t number = first; number;) {
		const struct slot *slot = &commands->slots[number];

		operations[count++] = describe(slot, offsets_ns[slot->device]);
		number = slot->next;
		if (!number || count == COUNT_OF(operations)) {
			shim_add_operations(operations, count);
			count = 0;
		}
	}
	pthread_mutex_lock(&commands->lock);
	free_slots(first, last);
	pthread_mutex_unlock(&commands->lock);
}

static struct recent_event *place_of(cl_event event)
{
	return &commands->events[mix((uintptr_t)event, 0) % RECENT];
}

static void note_progress(uint32_t stream, uint64_t time_ns)
{
	struct progress *progress = &commands->progress[stream % RECENT];

	if (stream && (progress->stream != stream || progress->time_ns < time_ns))
		*progress = (struct progress){ stream, time_ns };
}

void commands_note_queue(cl_command_queue queue, uint64_t time_ns)
{
	uint32_t stream = queues_identify(queue).stream;

	pthread_mutex_lock(&commands->lock);
	note_progress(stream, time_ns);
	pthread_mutex_unlock(&commands->lock);
}

void commands_note_events(cl_uint count, const cl_event *events)
{
	pthread_mutex_lock(&commands->lock);
	for (cl_uint i = 0; i < count; i++) {
		const struct recent_event *recent = place_of(events[i]);
		struct slot *slot = &commands->slots[recent->number];

		if (recent->event == events[i] && slot->pending &&
		    slot->correlation == recent->correlation)
			slot->is_over = true;
	}
	pthread_mutex_unlock(&commands->lock);
}

static bool callback_is_due(void)
{
	bool is_due = false;

	pthread_mutex_lock(&commands->lock);
	for (uint32_t number = 1; peek(commands->pending) && !is_due && number <= commands->used;
	     number++) {
		const struct slot *slot = &commands->slots[number];
		const struct progress *progress = &commands->progress[slot->stream % RECENT];

		is_due = slot->pending &&
			 (slot->is_over || (progress->stream == slot->stream &&
					    slot->returned_ns <= progress->time_ns));
	}
	pthread_mutex_unlock(&commands->lock);
	return is_due;
}

/*
 * The exit never waits for work that is unfinished. That would let it run on after exit handlers
 * have freed what it needs: the program's buffers, or the runtime's compiler.
 */
void commands_flush(bool at_exit)
{
	uint64_t deadline_ns = monotonic_ns() + EXIT_WAIT_NS;

	while (at_exit && callback_is_due() && monotonic_ns() < deadline_ns)
		nanosleep(&(struct timespec){ .tv_nsec = MILLISECOND_NS }, NULL);
	if (at_exit)
		commands->exiting = true;
	report_finished();
}

/* All zeros if the runtime has none. */
static struct device_times read_times(cl_event event)
{
	struct device_times times = { 0 };

	if (next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof(cl_ulong),
					 &times.start_ns, NULL) ||
	    next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(cl_ulong),
					 &times.end_ns, NULL) ||
	    !times.start_ns || times.end_ns < times.start_ns)
		return (struct device_times){ 0 };
	next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_QUEUED, sizeof(cl_ulong),
				     &times.queued_ns, NULL);
	return times;
}

static void finish(uint32_t number, struct device_times times, uint64_t noticed_ns)
{
	struct slot *slot = &commands->slots[number];
	int64_t *offset_ns = &commands->offsets_ns[slot->device];

	slot->start_ns = times.start_ns;
	slot->end_ns = times.end_ns;
	if (times.end_ns) {
		slot->bounds =
			alignment_bound(times, slot->called_ns, slot->returned_ns, noticed_ns);
		*offset_ns = alignment_fit(*offset_ns, slot->bounds);
	}
	if (commands->finished++)
		commands->slots[commands->last_finished].next = number;
	else
		commands->first_finished = number;
	commands->last_finished = number;
}

static void on_complete(cl_event event, cl_int status, void *ticket)
{
	uint32_t number = (uintptr_t)ticket >> 32;
	struct slot *slot = &commands->slots[number];
	bool wanted = status == CL_COMPLETE && shim_recording(), crowded;
	struct device_times times = wanted ? read_times(event) : (struct device_times){ 0 };
	uint64_t noticed_ns = layer_time_ns();

	pthread_mutex_lock(&commands->lock);
	if (slot->pending && slot->correlation == (uint32_t)(uintptr_t)ticket) {
		slot->pending = false;
		if (slot->in_order && status == CL_COMPLETE)
			note_progress(slot->stream, slot->called_ns);
		poke(commands->pending, peek(commands->pending) - 1);
		/* Asked again under the lock, so that nothing is left for the next recording. */
		if (wanted && shim_recording())
			finish(number, times, noticed_ns);
		else
			free_slots(number, number);
	}
	crowded = commands->finished >= FINISHED_MOST;
	pthread_mutex_unlock(&commands->lock);

	/* After the flush at exit, no other is sure to come. */
	if (crowded || commands->exiting) {
		report_finished();
		shim_send();
	}
}

static void add_launch(const struct command *command, uint64_t work, uint32_t correlation)
{
	struct shim_call *call = shim_call();

	if (!call)
		return;
	call->correlation = correlation;
	call->flags = command->kind == BATCH_KERNEL ? BATCH_OF_KERNEL : 0;
	call->start_ns = command->called_ns;
	call->end_ns = command->returned_ns;
	call->work = work;
	call->size = command->size;
	shim_add_launch(call, layer_time_ns);
}

void commands_add(const struct command *command, cl_command_queue queue, cl_event event)
{
	struct queue_identity identity = queues_identify(queue);
	size_t length = strnlen(command->name, OUTBOX_NAME_MOST);
	uint64_t work = mix_text(command->name, length);
	uint32_t number, correlation;
	void *ticket;

	pthread_mutex_lock(&commands->lock);
	correlation = ++commands->correlation ?: ++commands->correlation;
	if ((number = take_slot(command->returned_ns))) {
		commands->slots[number] = (struct slot){
			.called_ns = command->called_ns,
			.returned_ns = command->returned_ns,
			.bytes = command->kind == BATCH_KERNEL ? 0 : command->size,
			.name = keep_name(command->name, length, work),
			.correlation = correlation,
			.stream = identity.stream,
			.device = identity.device,
			.kind = command->kind,
			.pending = true,
			.in_order = identity.in_order,
			.is_over = command->is_over,
		};
		*place_of(event) = (struct recent_event){ event, number, correlation };
		poke(commands->pending, peek(commands->pending) + 1);
	}
	pthread_mutex_unlock(&commands->lock);
	if (!number) {
		shim_add_losses(&(struct batch_totals){ .dropped_operations = 1 });
		return;
	}
	add_launch(command, work, correlation);
	ticket = (void *)((uintptr_t)number << 32 | correlation);
	if (next.clSetEventCallback(event, CL_COMPLETE, on_complete, ticket))
		on_complete(event, CL_OUT_OF_RESOURCES, ticket);
}
