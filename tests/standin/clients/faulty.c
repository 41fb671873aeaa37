/*
 * A client that breaks the one rule named in CLIENT_FAULT, and otherwise behaves. The tests use it
 * to show that each of the stand-in's guards aborts on its breach, and on nothing else.
 */
#include "base/common.h"
#include "standin.h"

#include <cupti.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BUFFER_SIZE 4096

static CUpti_SubscriberHandle subscriber;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *_Atomic newest, *_Atomic foreign;
static _Atomic bool requesting;

/* Buffers are never reused, so that only a fault can issue one twice. */
static _Alignas(8) uint8_t pool[1024][BUFFER_SIZE];
static _Atomic size_t issued;

static bool fault(const char *name)
{
	const char *chosen = getenv("CLIENT_FAULT");

	return chosen && strcmp(chosen, name) == 0;
}

static void *flush(void *unused)
{
	cuptiActivityFlushAll(0);
	return unused;
}

static _Noreturn void *toggle_callback(void *unused)
{
	(void)unused;
	for (uint32_t round = 0;; round++)
		cuptiEnableCallback(round % 2, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, 1);
}

static void *call_cupti_under_lock(void *unused)
{
	pthread_mutex_lock(&lock);
	requesting = false;
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
	pthread_mutex_unlock(&lock);
	return unused;
}

static pthread_t start_thread(void *(*body)(void *))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, NULL))
		exit(1);
	return thread;
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *argument)
{
	const CUpti_CallbackData *data = argument;
	CUpti_ActivityKernel10 *record = (void *)newest;
	int version;

	(void)unused, (void)domain;
	if (fault("cuda_in_callback"))
		cuDriverGetVersion(&version);
	if (fault("symbol_of_graph") && id == CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000)
		puts(data->symbolName);
	if (fault("status_at_entry") && data->callbackSite == CUPTI_API_ENTER)
		printf("%d\n", *(int *)data->functionReturnValue);
	if (fault("clear_held_buffer") && record)
		memset(record, 0, sizeof(*record));
	if (fault("change_held_record") && record)
		record->end++;
}

static void misbehave_in_request(void)
{
	int version;

	if (fault("cuda_in_request"))
		cuDriverGetVersion(&version);
	if (fault("flush_in_request"))
		flush(NULL);
	if (fault("cupti_in_request"))
		cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
	if (fault("lock_across_call")) {
		requesting = true;
		start_thread(call_cupti_under_lock);
		while (requesting)
			sched_yield();
		pthread_mutex_lock(&lock);
	}
}

static void on_request(uint8_t **bytes, size_t *size, size_t *records_most)
{
	uint8_t *buffer = pool[fault("reissue") ? 0 : issued++];

	misbehave_in_request();
	if (fault("misaligned"))
		buffer += 4;
	if (fault("dirty"))
		buffer[BUFFER_SIZE - 1] = 1;
	if (fault("decline"))
		buffer = NULL;
	if (fault("issue_foreign") && foreign)
		buffer = foreign;
	if (!fault("no_pointer")) {
		newest = buffer;
		*bytes = buffer;
	}
	if (!fault("no_size"))
		*size = BUFFER_SIZE;
	if (!fault("no_limit"))
		*records_most = 0;
}

static void on_completion(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
			  size_t used)
{
	int version;

	(void)context, (void)stream, (void)size;
	if (fault("cuda_in_completion"))
		cuDriverGetVersion(&version);
	if (fault("flush_in_completion"))
		flush(NULL);
	if (fault("overlapping_flushes") && standin_counts().flushes)
		pthread_join(start_thread(flush), NULL);
	if ((uintptr_t)bytes - (uintptr_t)pool < sizeof(pool))
		return;
	foreign = bytes;
	if (fault("clear_foreign"))
		memset(bytes, 0, used);
}

static uint64_t read_clock(void)
{
	return 1;
}

/* Ends as the child did, so that a test sees its abort. */
static void flush_in_child(pid_t child)
{
	int status = 0;

	if (child == 0) {
		flush(NULL);
		_exit(0);
	}
	waitpid(child, &status, 0);
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
}

static void finish(void)
{
	if (fault("after_fork"))
		flush_in_child(fork());
	if (fault("after_clone"))
		flush_in_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
	if (fault("unserialised_enabling")) {
		start_thread(toggle_callback);
		toggle_callback(NULL);
	}
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	if (fault("finalize"))
		cuptiFinalize();
}

static void set_flag(CUpti_ActivityAttribute attribute)
{
	cuptiActivitySetAttribute(attribute, &(size_t){ 1 }, &(uint8_t){ 1 });
}

static bool subscribe(void)
{
	char holder[CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN];
	CUpti_SubscriberParams parameters = {
		.structSize = sizeof(parameters),
		.oldSubscriberName = holder,
		.oldSubscriberSize = sizeof(holder) - fault("short_name"),
	};

	if (cuptiSubscribe_v2(&subscriber, on_call, NULL, &parameters) == CUPTI_SUCCESS)
		return true;
	if (fault("enable_after_refusal"))
		cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
	if (fault("disable_after_refusal"))
		cuptiActivityDisable(CUPTI_ACTIVITY_KIND_MEMSET);
	if (fault("register_after_refusal"))
		cuptiActivityRegisterCallbacks(on_request, on_completion);
	if (fault("attribute_after_refusal"))
		set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
	if (fault("flush_after_refusal"))
		flush(NULL);
	return false;
}

static void enable_records(void)
{
	if (fault("two_clocks")) {
		cuptiActivityRegisterTimestampCallback(read_clock);
		cuptiActivityRegisterTimestampCallback(read_clock);
	}
	set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
	cuptiActivityRegisterCallbacks(on_request, on_completion);
	if (fault("late_per_thread"))
		set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);
	cuptiActivityEnable(fault("serial_kernels") ? CUPTI_ACTIVITY_KIND_KERNEL
						    : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	if (fault("graph_trace"))
		cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
	if (fault("late_clock"))
		cuptiActivityRegisterTimestampCallback(read_clock);
}

int InitializeInjection(void)
{
	static bool started;

	if (fault("cuda_in_entry"))
		cuInit(0);
	if (started)
		return 1;
	started = true;
	if (!subscribe())
		return 1;
	/* The driver then unloads this library, and with it CUPTI. */
	if (fault("unload"))
		return 0;
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	enable_records();
	atexit(finish);
	return 1;
}
