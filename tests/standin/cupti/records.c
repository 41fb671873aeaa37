/*
 * Writing activity records. Each release's structures extend those of the one before, so a record
 * is built in the newest layout and cut to the release's size.
 */
#include "cupti/tracer.h"

_Static_assert(offsetof(CUpti_ActivityKernel8, graphId) == offsetof(newest_kernel, graphId) &&
		       offsetof(CUpti_ActivityMemcpy5, graphId) ==
			       offsetof(CUpti_ActivityMemcpy6, graphId) &&
		       offsetof(CUpti_ActivityDevice4, migUuid) ==
			       offsetof(CUpti_ActivityDevice5, migUuid),
	       "older records are prefixes of newer ones");

union record {
	newest_kernel kernel;
	CUpti_ActivityMemcpy6 copy;
	CUpti_ActivityMemcpyPtoP4 peer_copy;
	CUpti_ActivityMemset4 memset;
};

/* The fields that every operation's record has, under the same names. */
#define COMMON_FIELDS(execution)                                                                   \
	.deviceId = (execution)->operation->device,                                                \
	.contextId = (execution)->operation->device + 1,                                           \
	.streamId = (execution)->operation->stream, .correlationId = (execution)->correlation,     \
	.graphId = (execution)->graph,                                                             \
	.graphNodeId = (uint64_t)(execution)->graph << 32 | (execution)->node

static const CUpti_ActivityKind kinds[] = {
	[STANDIN_KERNEL] = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	[STANDIN_COPY] = CUPTI_ACTIVITY_KIND_MEMCPY,
	[STANDIN_PEER_COPY] = CUPTI_ACTIVITY_KIND_MEMCPY2,
	[STANDIN_MEMSET] = CUPTI_ACTIVITY_KIND_MEMSET,
};

size_t record_size(uint32_t kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		return release->kernel_size;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return release->copy_size;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(CUpti_ActivityMemcpyPtoP4);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(CUpti_ActivityMemset4);
	case CUPTI_ACTIVITY_KIND_DEVICE:
		return release->device_size;
	default:
		return 0;
	}
}

static bool is_enabled(CUpti_ActivityKind kind)
{
	return machine.counts.enabled_kinds >> kind & 1;
}

static uint8_t memory_kind(uint8_t given, bool on_host)
{
	if (given)
		return given;
	return on_host ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

static newest_kernel kernel_record(const struct execution *execution)
{
	const struct standin_operation *kernel = execution->operation;

	return (newest_kernel){
		COMMON_FIELDS(execution),
		.name = kernel->name,
		.gridX = MAX(kernel->grid[0], 1),
		.gridY = MAX(kernel->grid[1], 1),
		.gridZ = MAX(kernel->grid[2], 1),
		.blockX = MAX(kernel->block[0], 1),
		.blockY = MAX(kernel->block[1], 1),
		.blockZ = MAX(kernel->block[2], 1),
		.dynamicSharedMemory = kernel->shared_bytes,
		.registersPerThread = kernel->registers,
	};
}

static CUpti_ActivityMemcpy6 copy_record(const struct execution *execution)
{
	const struct standin_operation *copy = execution->operation;
	uint8_t direction = copy->direction ? copy->direction : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
	bool within_host = direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;

	return (CUpti_ActivityMemcpy6){
		COMMON_FIELDS(execution),
		.runtimeCorrelationId = execution->runtime_correlation,
		.copyKind = direction,
		.srcKind = memory_kind(copy->source,
				       within_host || direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD),
		.dstKind = memory_kind(copy->destination,
				       within_host || direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH),
		.flags = execution->asynchronous,
		.bytes = copy->bytes,
		.copyCount = 1,
	};
}

static CUpti_ActivityMemcpyPtoP4 peer_copy_record(const struct execution *execution)
{
	const struct standin_operation *copy = execution->operation;

	return (CUpti_ActivityMemcpyPtoP4){
		COMMON_FIELDS(execution),
		.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
		.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.flags = execution->asynchronous,
		.bytes = copy->bytes,
		.srcDeviceId = copy->device,
		.srcContextId = copy->device + 1,
		.dstDeviceId = copy->peer,
		.dstContextId = copy->peer + 1,
	};
}

static void build(union record *record, const struct execution *execution)
{
	const struct standin_operation *operation = execution->operation;

	switch (operation->kind) {
	case STANDIN_KERNEL:
		record->kernel = kernel_record(execution);
		break;
	case STANDIN_COPY:
		record->copy = copy_record(execution);
		break;
	case STANDIN_PEER_COPY:
		record->peer_copy = peer_copy_record(execution);
		break;
	case STANDIN_MEMSET:
		record->memset = (CUpti_ActivityMemset4){
			COMMON_FIELDS(execution),
			.flags = execution->asynchronous,
			.memoryKind = memory_kind(operation->destination, false),
			.bytes = operation->bytes,
		};
		break;
	}
	record->kernel.kind = kinds[operation->kind];
}

/* The times lie at the same place in every operation's record. */
static void set_times(newest_kernel *record, const struct execution *execution, uint64_t number)
{
	uint64_t start = clock_from_monotonic(execution->start_ns);
	uint64_t duration_ns = execution->operation->duration_ns;
	int64_t zero_every = machine.modes.zero_time_every;

	record->start = start;
	record->end = start + duration_ns;
	if (strikes(zero_every, number)) {
		/* In turn both, the start alone and the end alone. */
		uint64_t turn = number / zero_every % 3;

		record->start = turn == 0 ? record->start : 0;
		record->end = turn == 2 ? record->end : 0;
	} else if (strikes(machine.modes.reversed_time_every, number)) {
		record->end = start - duration_ns - 1;
	}
}

void records_add(const struct execution *given)
{
	static uint64_t number;
	struct execution execution = *given;
	CUpti_ActivityKind kind = kinds[execution.operation->kind];
	uint64_t end_ns = execution.start_ns + execution.operation->duration_ns;
	union record record;

	library_lock();
	if (is_enabled(kind)) {
		if (strikes(machine.modes.zero_id_every, ++number))
			execution.correlation = execution.runtime_correlation = 0;
		build(&record, &execution);
		set_times(&record.kernel, &execution, number);
		if (strikes(machine.modes.drop_every, number) ||
		    !buffers_append(&record, record_size(kind), end_ns)) {
			activity.dropped++;
			machine_count(dropped_operations, 1);
		}
	}
	library_unlock();
}

void records_add_devices(void)
{
	library_lock();
	for (uint32_t device = 0;
	     is_enabled(CUPTI_ACTIVITY_KIND_DEVICE) && device < machine.modes.devices; device++) {
		CUpti_ActivityDevice5 record = {
			.kind = CUPTI_ACTIVITY_KIND_DEVICE,
			.flags = CUPTI_ACTIVITY_FLAG_DEVICE_CONCURRENT_KERNELS,
			.globalMemorySize = UINT64_C(80) << 30,
			.numThreadsPerWarp = 32,
			.numMultiprocessors = 132,
			.computeCapabilityMajor = 9,
			.id = device,
			.uuid = machine_device_uuid(device),
			.name = machine_device_name(device),
			.isCudaVisible = 1,
			.gpuInstanceId = UINT32_MAX,
			.computeInstanceId = UINT32_MAX,
		};

		buffers_append(&record, release->device_size, 0);
	}
	library_unlock();
}
