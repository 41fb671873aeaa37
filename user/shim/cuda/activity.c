/* CUPTI's activity buffers: lending them, and reading the records that come back. */
#include "shim/cuda/backend.h"
#include "shim/pool.h"

#define BUFFERS_MOST 512 /* 64 MiB, for some 300,000 unfinished operations */
#define SMALLEST_OFFER 4096
#define DECLINING_SAFE_FROM_VERSION 27 /* CUDA 12.9 */
#define RECORDS_AT_ONCE 64
#define FLUSHES_FOR_A_TRIM 5

static const CUpti_ActivityKind kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2,
	CUPTI_ACTIVITY_KIND_MEMSET,
};

static struct pool *_Atomic pool;
static _Atomic uint64_t lent, returned, abandoned;
static _Atomic uint64_t last_request_ns;
static _Atomic size_t last_offer = SMALLEST_OFFER;

/*
 * One unfinished operation holds back its whole buffer, so on a device that is never idle only full
 * buffers return. They are sized to fill in about the time between two flushes.
 */
static size_t choose_size(void)
{
	uint64_t now_ns = monotonic_ns(),
		 gap_ns = now_ns - atomic_exchange(&last_request_ns, now_ns);
	size_t size = peek(last_offer);

	if (gap_ns < 20 * MILLISECOND_NS)
		size = MIN(size * 2, POOL_BUFFER_SIZE);
	else if (gap_ns > 80 * MILLISECOND_NS)
		size = MAX(size / (gap_ns > SECOND_NS ? 32 : 2), SMALLEST_OFFER);
	poke(last_offer, size);
	return size;
}

/* CUPTI is not promised zeroed buffers: that promise would bind a client that took over, too. */
static void on_request(uint8_t **buffer, size_t *size, size_t *records_most)
{
	bool may_decline = cupti.version >= DECLINING_SAFE_FROM_VERSION;

	*buffer = pool_lend(pool, may_decline ? BUFFERS_MOST : POOL_BUFFERS);
	*size = *buffer ? choose_size() : 0;
	*records_most = 0;
	lent += *buffer != NULL;
}

/* Names for copies and memsets, as PyTorch's profiler spells them. */
struct transfer_name {
	char text[64];
};

static const char *name_memory(unsigned kind)
{
	static const char *const names[] = { "Unknown",	      "Pageable",      "Pinned",
					     "Device",	      "Array",	       "Managed",
					     "Device Static", "Managed Static" };

	return names[kind < COUNT_OF(names) ? kind : 0];
}

static const char *name_copy(struct transfer_name *name, unsigned direction, unsigned from,
			     unsigned to)
{
	static const char *const directions[] = { "Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
						  "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP" };
	char *end = stpcpy(name->text, "Memcpy ");

	end = stpcpy(end, directions[direction < COUNT_OF(directions) ? direction : 0]);
	end = stpcpy(stpcpy(end, " ("), name_memory(from));
	stpcpy(stpcpy(stpcpy(end, " -> "), name_memory(to)), ")");
	return name->text;
}

static const char *name_memset(struct transfer_name *name, unsigned memory)
{
	stpcpy(stpcpy(stpcpy(name->text, "Memset ("), name_memory(memory)), ")");
	return name->text;
}

/* The fields that every kind of record has, each in places of its own. */
#define OPERATION(source, operation_kind, ...)                                                     \
	(struct batch_operation)                                                                   \
	{                                                                                          \
		.record.detail = (operation_kind), .device = MIN((source)->deviceId, UINT16_MAX),  \
		.start_ns = (source)->start, .end_ns = (source)->end,                              \
		.correlation = (source)->correlationId, .stream = (source)->streamId,              \
		.graph = (source)->graphId, __VA_ARGS__                                            \
	}

/* False for a kind that another client has enabled. */
static bool read_record(const CUpti_Activity *record, struct shim_operation *operation,
			struct transfer_name *name)
{
	const struct cuda_kernel *kernel = (const void *)record;
	const struct cuda_copy *copy = (const void *)record;
	const struct cuda_peer_copy *peer = (const void *)record;
	const struct cuda_memset *fill = (const void *)record;

	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_KERNEL:
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		operation->record = OPERATION(kernel, BATCH_KERNEL);
		operation->name = kernel->name ?: "";
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		operation->record = OPERATION(copy, BATCH_COPY, .bytes = copy->bytes,
					      .outer_correlation = copy->runtimeCorrelationId);
		operation->name = name_copy(name, copy->copyKind, copy->srcKind, copy->dstKind);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		operation->record = OPERATION(peer, BATCH_COPY, .bytes = peer->bytes);
		operation->name = name_copy(name, peer->copyKind, peer->srcKind, peer->dstKind);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		operation->record = OPERATION(fill, BATCH_MEMSET, .bytes = fill->bytes);
		operation->name = name_memset(name, fill->memoryKind);
		return true;
	default:
		return false;
	}
}

/* A few at a time, since the core's lock may not be held while CUPTI steps through them. */
static void read_buffer(uint8_t *buffer, size_t used)
{
	struct shim_operation operations[RECORDS_AT_ONCE];
	struct transfer_name names[RECORDS_AT_ONCE];
	CUpti_Activity *record = NULL;
	CUptiResult status = CUPTI_SUCCESS;

	while (!status) {
		size_t count = 0;

		while (count < RECORDS_AT_ONCE &&
		       !(status = cupti.ActivityGetNextRecord(buffer, used, &record)))
			count += read_record(record, &operations[count], &names[count]);
		shim_add_operations(operations, count);
	}
	if (status != CUPTI_ERROR_MAX_LIMIT_REACHED)
		shim_add_losses(&(struct batch_totals){ .broken_buffers = 1 });
}

static void on_completion(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
			  size_t used)
{
	(void)context, (void)stream, (void)size;
	if (!pool_receive(pool, buffer)) {
		shim_add_losses(&(struct batch_totals){ .foreign_buffers = buffer != NULL });
		return;
	}
	if (used && shim_recording()) {
		shim_set_clocks(shim_read_clocks(cupti_time_ns));
		read_buffer(buffer, MIN(used, POOL_BUFFER_SIZE));
	}
	pool_release(pool, buffer);
	returned++;
}

CUptiResult activity_start(void)
{
	CUptiResult status;
	size_t stale;

	if (!pool)
		pool = pool_new();
	if (!pool)
		return CUPTI_ERROR_OUT_OF_MEMORY;
	abandoned = lent - returned;
	status = cupti.ActivityRegisterCallbacks(on_request, on_completion);
	cupti.ActivityGetNumDroppedRecords(NULL, 0, &stale);
	for (size_t i = 0; !status && i < COUNT_OF(kinds); i++)
		status = cupti.ActivityEnable(kinds[i]);
	return status;
}

void activity_stop(void)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		cupti.ActivityDisable(kinds[i]);
	/* Buffers that are still out when the subscription ends may never come back. */
	cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	/* The second trim finds every buffer unused. */
	for (int round = 0; pool && round < 2; round++)
		pool_trim(pool);
}

bool activity_flush(bool forced)
{
	static unsigned flushes;
	uint64_t returned_before = returned;
	int64_t out = lent - returned_before - abandoned;
	size_t dropped = 0;

	/* Where declining is not safe, the limit is kept by calling the buffers in unfinished. */
	bool recalls =
		forced || (cupti.version < DECLINING_SAFE_FROM_VERSION && out > BUFFERS_MOST);
	CUptiResult status = cupti.ActivityFlushAll(recalls ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);

	if (++flushes % FLUSHES_FOR_A_TRIM == 0)
		pool_trim(pool);
	if (!cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) && dropped)
		shim_add_losses(&(struct batch_totals){ .dropped_operations = dropped });
	return !forced || status || out <= 0 || returned != returned_before;
}
