/*
 * A CUPTI client that reports what the driver and CUPTI do, in lines of JSON. It needs no BPF and
 * shares no code with the shim. The words in GPU_CHECK_OBSERVER set it up:
 *
 *   decline      return 0 from the entry point, and leave CUPTI alone
 *   every_call   enable the whole runtime and driver domains, not only the launches
 *   print        report each launch call and each kernel record
 *   transfers    enable copy and memset records beside those of kernels
 *   small_pool   allow 8 buffers of device memory, not 250
 */
#include <ctype.h>
#include <cupti.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_SIZE (1 << 20)
#define BUFFER_COUNT 256
#define IDS_MOST 2048

#define REPORT(kind, format, ...)                                                                  \
	dprintf(STDOUT_FILENO, "{\"is\": \"" kind "\", " format "}\n", __VA_ARGS__)

#define FUNCTIONS(X)                                                                               \
	X(ActivityEnable)                                                                          \
	X(ActivityFlushAll)                                                                        \
	X(ActivityGetNextRecord)                                                                   \
	X(ActivityRegisterCallbacks)                                                               \
	X(ActivitySetAttribute)                                                                    \
	X(EnableCallback)                                                                          \
	X(GetCallbackName)                                                                         \
	X(GetTimestamp)                                                                            \
	X(GetVersion)                                                                              \
	X(Subscribe)

static struct {
#define X(name) __typeof__(cupti##name) *(name);
	FUNCTIONS(X)
#undef X
} cupti;

static _Alignas(8) uint8_t buffers[BUFFER_COUNT][BUFFER_SIZE];
static _Atomic bool lent[BUFFER_COUNT];
static bool printing, launches[CUPTI_CB_DOMAIN_RUNTIME_API + 1][IDS_MOST];
static _Atomic uint32_t last_id;
static _Atomic int entries;

/* Since the last mark. */
static _Atomic uint64_t calls, kernels, untimed, first_untimed, foreign, contexts_destroyed;

static bool wants(const char *word)
{
	return strstr(getenv("GPU_CHECK_OBSERVER") ?: "", word);
}

static void require(CUptiResult status, const char *call)
{
	if (status) {
		fprintf(stderr, "the observer's %s returned %d\n", call, status);
		_exit(1);
	}
}

#define REQUIRE(call) require(cupti.call, "cupti" #call)

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *given)
{
	const CUpti_CallbackData *data = given;

	(void)unused;
	if (domain == CUPTI_CB_DOMAIN_RESOURCE)
		contexts_destroyed++;
	if (domain > CUPTI_CB_DOMAIN_RUNTIME_API || data->callbackSite != CUPTI_API_ENTER)
		return;
	atomic_store_explicit(&last_id, data->correlationId, memory_order_relaxed);
	if (id >= IDS_MOST || !launches[domain][id])
		return;
	calls++;
	if (printing)
		REPORT("call", "\"runtime\": %d, \"id\": %u, \"name\": \"%s\", \"correlation\": %u",
		       domain == CUPTI_CB_DOMAIN_RUNTIME_API, id, data->functionName,
		       data->correlationId);
}

static void on_request(uint8_t **bytes, size_t *size, size_t *records_most)
{
	*bytes = NULL;
	*size = BUFFER_SIZE;
	*records_most = 0;
	for (size_t i = 0; i < BUFFER_COUNT && !*bytes; i++)
		if (!atomic_exchange(&lent[i], true))
			*bytes = buffers[i];
}

/* The fields read here lie at the same places in every release's record. */
static void note_kernel(const CUpti_ActivityKernel8 *kernel)
{
	uint64_t number = ++kernels;
	char name[64] = "";

	if ((!kernel->start || kernel->end < kernel->start) && untimed++ == 0)
		first_untimed = number;
	if (!printing)
		return;
	for (size_t i = 0; kernel->name && kernel->name[i] && i < sizeof(name) - 1; i++)
		name[i] = isalnum((uint8_t)kernel->name[i]) || kernel->name[i] == '_'
				  ? kernel->name[i]
				  : '?';
	REPORT("kernel", "\"name\": \"%s\", \"correlation\": %u", name, kernel->correlationId);
}

static void on_completion(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
			  size_t used)
{
	size_t index = ((uintptr_t)bytes - (uintptr_t)buffers) / BUFFER_SIZE;
	CUpti_Activity *record = NULL;

	(void)context, (void)stream, (void)size;
	if (index >= BUFFER_COUNT) {
		foreign++;
		return;
	}
	while (cupti.ActivityGetNextRecord(bytes, used, &record) == CUPTI_SUCCESS)
		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			note_kernel((const void *)record);
	lent[index] = false;
}

uint32_t observer_last_id(void)
{
	return last_id;
}

/* Flushes, and reports what has happened since the last mark. */
void observer_mark(const char *label)
{
	CUptiResult status = cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	uint64_t clock_ns = 0;

	cupti.GetTimestamp(&clock_ns);
	REPORT("mark",
	       "\"label\": \"%s\", \"status\": %d, \"calls\": %" PRIu64 ", \"kernels\": %" PRIu64
	       ", \"untimed\": %" PRIu64 ", \"first_untimed\": %" PRIu64 ", \"foreign\": %" PRIu64
	       ", \"contexts_destroyed\": %" PRIu64 ", \"wall_clock\": %d",
	       label, status, atomic_exchange(&calls, 0), atomic_exchange(&kernels, 0),
	       atomic_exchange(&untimed, 0), atomic_exchange(&first_untimed, 0),
	       atomic_exchange(&foreign, 0), atomic_exchange(&contexts_destroyed, 0),
	       llabs((long long)(clock_ns / 1000000000) - time(NULL)) < 5);
}

static void mark_exit(void)
{
	observer_mark("exit");
}

__attribute__((destructor)) static void report_end(void)
{
	REPORT("destructor", "\"entries\": %d, \"calls\": %" PRIu64, entries, calls);
}

/* A program that has a CUPTI of its own, as PyTorch does, must not get a second one. */
static void open_cupti(void)
{
	void *library = dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);

	if (!library && !(library = dlopen("libcupti.so.13", RTLD_NOW))) {
		fprintf(stderr, "the observer cannot load CUPTI: %s\n", dlerror());
		_exit(1);
	}
#define X(name) cupti.name = dlsym(library, "cupti" #name);
	FUNCTIONS(X)
#undef X
}

static void enable_calls(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain)
{
	for (uint32_t id = 1; id < IDS_MOST; id++) {
		const char *name = NULL;

		if (cupti.GetCallbackName(domain, id, &name) || !name)
			continue;
		launches[domain][id] = strstr(name, "LaunchKernel") || strstr(name, "GraphLaunch");
		if (launches[domain][id] || wants("every_call"))
			cupti.EnableCallback(1, subscriber, domain, id);
	}
}

static void enable_records(void)
{
	size_t pool_limit = 8, size = sizeof(pool_limit);

	if (wants("small_pool"))
		REQUIRE(ActivitySetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &size,
					     &pool_limit));
	REQUIRE(ActivityRegisterCallbacks(on_request, on_completion));
	REQUIRE(ActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	if (wants("transfers")) {
		REQUIRE(ActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
		REQUIRE(ActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2));
		REQUIRE(ActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET));
	}
}

int InitializeInjection(void)
{
	CUpti_SubscriberHandle subscriber;
	uint32_t version;

	if (entries++ || wants("decline"))
		return !wants("decline");
	printing = wants("print");
	open_cupti();
	REQUIRE(GetVersion(&version));
	REPORT("cupti", "\"version\": %u", version);
	REQUIRE(Subscribe(&subscriber, on_call, NULL));
	enable_calls(subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
	enable_calls(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	REQUIRE(EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
			       CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING));
	enable_records();
	atexit(mark_exit);
	return 1;
}
