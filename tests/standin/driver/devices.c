/* The devices. Nothing runs: an operation is given its place in time, and CUPTI is told. */
#include "base/hash_map.h"
#include "call.h"

/* A launch blocks when its stream is this far behind, as when a real queue is full. */
#define BACKLOG_MOST_NS (100 * NS_PER_MS)
#define START_DELAY_NS (5 * NS_PER_US)

static _Atomic uint64_t streams_idle_ns[STANDIN_DEVICES_MOST][256];
static _Atomic uint64_t all_idle_ns;

static _Atomic uint64_t *find_stream(uint32_t device, uint32_t stream)
{
	if (device >= machine.modes.devices)
		machine_panic("there is no device %u; see the mode 'devices'", device);
	return &streams_idle_ns[device][stream % ARRAY_SIZE(streams_idle_ns[0])];
}

uint64_t machine_stream_idle_ns(uint32_t device, uint32_t stream)
{
	uint64_t idle_ns = *find_stream(device, stream), now_ns = clock_read_ns(CLOCK_MONOTONIC);

	return MAX(idle_ns, now_ns);
}

void machine_sleep_until(uint64_t time_ns)
{
	struct timespec time = { time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
		continue;
}

void machine_wait_for_devices(void)
{
	machine_sleep_until(all_idle_ns);
}

/* Returns when the operation starts. */
static uint64_t schedule(const struct standin_operation *operation, uint64_t now_ns)
{
	_Atomic uint64_t *stream = find_stream(operation->device, operation->stream);
	uint64_t start_ns = operation->start_ns ? operation->start_ns : now_ns + START_DELAY_NS;
	uint64_t idle_ns;

	if (!operation->start_ns && !machine.modes.overlap) {
		idle_ns = *stream;
		do
			start_ns = MAX(start_ns, idle_ns);
		while (!atomic_compare_exchange_weak(stream, &idle_ns,
						     start_ns + operation->duration_ns));
	}

	uint64_t end_ns = start_ns + operation->duration_ns;

	idle_ns = all_idle_ns;
	while (idle_ns < end_ns && !atomic_compare_exchange_weak(&all_idle_ns, &idle_ns, end_ns))
		continue;
	return start_ns;
}

/* Returns when the last of the operations ends. */
static uint64_t execute(struct execution *execution, const struct standin_operation *operations,
			size_t count)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC), end_ns = 0, queued_until_ns = 0;

	for (size_t i = 0; i < count; i++) {
		const struct standin_operation *operation = &operations[i];

		execution->operation = operation;
		execution->node = execution->graph ? i + 1 : 0;
		execution->start_ns = schedule(operation, now_ns);
		end_ns = MAX(end_ns, execution->start_ns + operation->duration_ns);
		if (i == 0 && !operation->start_ns)
			queued_until_ns = execution->start_ns;
		machine_count(produced_operations, 1);
		machine_count(produced_ns, operation->duration_ns);
		if (machine.counts.enabled_kinds)
			machine.tracer->record(execution);
	}
	if (queued_until_ns > now_ns + BACKLOG_MOST_NS)
		machine_sleep_until(queued_until_ns - BACKLOG_MOST_NS / 2);
	return end_ns;
}

static struct execution identify(enum submit_flags flags)
{
	const struct call *inner = machine_thread.call, *outer = inner;
	struct execution execution = { .asynchronous = !(flags & SUBMIT_BLOCKING) };

	while (outer->outer)
		outer = outer->outer;
	execution.correlation = machine.modes.nested_ids == NESTED_IDS_OUTER_RECORDED
					? outer->correlation
					: inner->correlation;
	execution.runtime_correlation = outer != inner ? outer->correlation : 0;
	if (flags & SUBMIT_GRAPH)
		execution.graph = hash_mix((uintptr_t)machine_thread.operations, 0) % INT32_MAX + 1;
	return execution;
}

static void stage_events(int64_t launch)
{
	if (launch == machine.modes.takeover_after)
		standin_begin_takeover();
	if (launch == machine.modes.fatal_after)
		standin_fatal_error();
	if (launch == machine.modes.clock_step_after)
		machine.modes.clock_offset_ns += machine.modes.clock_step_ns;
}

CUresult machine_submit(enum submit_flags flags)
{
	if (!machine.started || machine_forked())
		return CUDA_ERROR_NOT_INITIALIZED;
	if (!machine_thread.operations)
		machine_read_work();

	uint64_t launch = machine_count(launches, 1) + 1;
	bool fails = strikes(machine.modes.fail_every, launch);
	bool runs = !fails && !strikes(machine.modes.no_record_every, launch);
	struct execution execution = identify(flags);
	uint64_t end_ns =
		execute(&execution, machine_thread.operations, runs ? machine_thread.count : 0);
	bool early = machine.modes.early_records && machine.counts.enabled_kinds;

	if (flags & SUBMIT_KERNEL &&
	    machine.callbacks[CUPTI_CB_DOMAIN_RESOURCE][CUPTI_CBID_RESOURCE_MODULE_PROFILED])
		machine.tracer->notify_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED);
	if (early || (flags & SUBMIT_BLOCKING && !machine_thread.exit_ns))
		machine_sleep_until(end_ns);
	if (early)
		machine.tracer->deliver_now();
	stage_events(launch);
	return fails ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

const struct standin_operation *standin_describe(const struct standin_operation *operations,
						 size_t count)
{
	static const struct standin_operation nothing = { .name = "nothing" };

	if (!machine.started)
		standin_init();
	machine_thread.operations = count ? operations : &nothing;
	machine_thread.count = count;
	return machine_thread.operations;
}

void standin_run_unlaunched(const struct standin_operation *operations, size_t count)
{
	if (cuInit(0) == CUDA_SUCCESS)
		execute(&(struct execution){ .correlation = call_next_correlation() }, operations,
			count);
}

void standin_pin_call(uint64_t entry_ns, uint64_t exit_ns)
{
	machine_thread.entry_ns = entry_ns;
	machine_thread.exit_ns = exit_ns;
}

uint64_t standin_pinned_ns(void)
{
	return machine_thread.pinned_ns;
}

void standin_begin_takeover(void)
{
	if (machine.tracer)
		machine.tracer->begin_takeover();
}

void standin_end_takeover(void)
{
	if (machine.tracer)
		machine.tracer->end_takeover();
}

void standin_fatal_error(void)
{
	if (machine.tracer)
		machine.tracer->fail();
}
