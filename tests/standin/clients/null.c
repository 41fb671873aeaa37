/*
 * A client that asks for all launch callbacks and records, and does nothing with them. What a
 * launch costs under it is the stand-in's own share of what it costs under the shim.
 */
#include "base/common.h"

#include <cupti.h>
#include <stdatomic.h>

#define BUFFER_SIZE (256 << 10)
#define BUFFER_COUNT 256

static _Alignas(8) uint8_t buffers[BUFFER_COUNT][BUFFER_SIZE];
static _Atomic bool in_use[BUFFER_COUNT];

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *data)
{
	(void)unused, (void)domain, (void)id, (void)data;
}

static void on_request(uint8_t **bytes, size_t *size, size_t *records_most)
{
	*bytes = NULL;
	*size = BUFFER_SIZE;
	*records_most = 0;
	for (size_t i = 0; i < BUFFER_COUNT && !*bytes; i++)
		if (!atomic_exchange(&in_use[i], true))
			*bytes = buffers[i];
}

static void on_completion(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
			  size_t used)
{
	(void)context, (void)stream, (void)size;
	memset(bytes, 0, used);
	in_use[(bytes - buffers[0]) / BUFFER_SIZE] = false;
}

static void on_exit_flush(void)
{
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void)
{
	CUpti_SubscriberHandle subscriber;
	uint8_t zeroed = 1;
	size_t size = sizeof(zeroed);

	if (cuptiSubscribe(&subscriber, on_call, NULL))
		return 1;
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
	cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &zeroed);
	cuptiActivityRegisterCallbacks(on_request, on_completion);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
	atexit(on_exit_flush);
	return 1;
}
