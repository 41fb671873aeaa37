/*
 * A client that keeps the rules and prints all that it is given, as lines of JSON. It enables every
 * API callback, or only the runtime's id in WITNESS_ONLY.
 */
#include "base/common.h"

#include <cupti.h>
#include <inttypes.h>
#include <stdatomic.h>

#define BUFFER_SIZE 2048

static const CUpti_CallbackData *last_data;
static const char *_Atomic last_name;

/* Built with a frame pointer, so the word that it points to is the caller's rbp. */
static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *argument)
{
	const CUpti_CallbackData *data = argument;

	(void)unused;
	if (domain == CUPTI_CB_DOMAIN_STATE) {
		puts("{\"is\": \"fatal\"}");
		return;
	}
	printf("{\"is\": \"%s\", \"domain\": \"%s\", \"id\": %u, \"function\": \"%s\", "
	       "\"correlation\": %u, \"symbol\": %" PRIuPTR ", \"rbp\": %" PRIuPTR "}\n",
	       data->callbackSite == CUPTI_API_ENTER ? "entry" : "exit",
	       domain == CUPTI_CB_DOMAIN_DRIVER_API ? "driver" : "runtime", id, data->functionName,
	       data->correlationId, (uintptr_t)data->symbolName,
	       *(uintptr_t *)__builtin_frame_address(0));
	last_data = data;
}

static void on_request(uint8_t **bytes, size_t *size, size_t *records_most)
{
	*bytes = malloc(BUFFER_SIZE);
	*size = BUFFER_SIZE;
	*records_most = 0;
	printf("{\"is\": \"request\", \"thread\": %d}\n", gettid());
}

#define PRINT_RECORD(record, text, pointer, size)                                                  \
	printf("{\"is\": \"record\", \"kind\": %d, \"start\": %" PRIu64 ", \"end\": %" PRIu64      \
	       ", \"correlation\": %u, \"device\": %u, \"stream\": %u, \"graph\": %u, "            \
	       "\"name\": \"%s\", \"pointer\": %" PRIuPTR ", \"bytes\": %" PRIu64 "}\n",           \
	       (record)->kind, (record)->start, (record)->end, (record)->correlationId,            \
	       (record)->deviceId, (record)->streamId, (record)->graphId, text,                    \
	       (uintptr_t)(pointer), (uint64_t)(size))

static void print_record(const void *record)
{
	const CUpti_ActivityKernel10 *kernel = record;
	const CUpti_ActivityMemcpy6 *copy = record;
	const CUpti_ActivityMemcpyPtoP4 *peer_copy = record;
	const CUpti_ActivityMemset4 *fill = record;

	if (kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
		PRINT_RECORD(kernel, kernel->name, kernel->name, 0);
		last_name = kernel->name;
	} else if (copy->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
		PRINT_RECORD(copy, "", NULL, copy->bytes);
	} else if (peer_copy->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
		PRINT_RECORD(peer_copy, "", NULL, peer_copy->bytes);
	} else if (fill->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
		PRINT_RECORD(fill, "", NULL, fill->bytes);
	}
}

/* Frees nothing, since the buffer may be a rival's. */
static void on_completion(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
			  size_t used)
{
	CUpti_Activity *record = NULL;

	(void)context, (void)stream, (void)size;
	flockfile(stdout);
	printf("{\"is\": \"buffer\", \"used\": %zu, \"thread\": %d}\n", used, gettid());
	while (cuptiActivityGetNextRecord(bytes, used, &record) == CUPTI_SUCCESS)
		print_record(record);
	funlockfile(stdout);
}

static void finish(void)
{
	size_t dropped = 0, dropped_again = 0;

	cuptiActivityFlushAll(0);
	puts("{\"is\": \"forcing\"}");
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
	cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped_again);
	printf("{\"is\": \"end\", \"dropped\": [%zu, %zu], \"last_name\": \"%s\"}\n", dropped,
	       dropped_again, last_name ? last_name : "");
}

/* Reads the last callback's data after its death. Makes no call, so as to leave the stack alone. */
uint32_t witness_stale_correlation(void)
{
	return last_data ? last_data->correlationId : 0;
}

int InitializeInjection(void)
{
	const char *only = getenv("WITNESS_ONLY");
	CUpti_SubscriberHandle subscriber;
	CUptiResult status = cuptiSubscribe(&subscriber, on_call, NULL);

	printf("{\"is\": \"injection\", \"status\": %d}\n", status);
	if (status)
		return 1;
	if (only) {
		cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, atoi(only));
	} else {
		cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
		cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
		cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_STATE);
	}
	cuptiActivityRegisterCallbacks(on_request, on_completion);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE);
	atexit(finish);
	return 1;
}
