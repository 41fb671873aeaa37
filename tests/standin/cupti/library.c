/* The stand-in CUPTI as a whole: its release, its lock, and the rules for every entry point. */
#include "cupti/tracer.h"

#include <pthread.h>

#define KERNEL(version) sizeof(CUpti_ActivityKernel##version)
#define COPY(version) sizeof(CUpti_ActivityMemcpy##version)
#define DEVICE(version) sizeof(CUpti_ActivityDevice##version)

static const struct release releases[] = {
	{ 11080, 18, 655, 432, KERNEL(8), COPY(5), DEVICE(4) },
	{ 12000, 19, 684, 443, KERNEL(9), COPY(5), DEVICE(4) },
	{ 12040, 22, 741, 470, KERNEL(9), COPY(5), DEVICE(5) },
	{ 12080, 26, 780, 487, KERNEL(9), COPY(6), DEVICE(5) },
	{ 12090, 28, 780, 487, KERNEL(9), COPY(6), DEVICE(5) },
	{ 13000, CUPTI_API_VERSION, CUPTI_DRIVER_TRACE_CBID_SIZE, CUPTI_RUNTIME_TRACE_CBID_SIZE,
	  sizeof(newest_kernel), COPY(6), DEVICE(5) },
};

static const struct tracer tracer = {
	.notify_call = callbacks_notify_call,
	.notify_resource = callbacks_notify_resource,
	.record = records_add,
	.record_devices = records_add_devices,
	.deliver_now = buffers_deliver_now,
	.begin_takeover = rival_begin,
	.end_takeover = rival_end,
	.fail = callbacks_fail,
	.lose_buffers = buffers_lose,
};

/* The release that goes with this library's file name. */
extern const int default_cuda;

const struct release *release;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static __thread bool holds_lock;
static _Atomic bool refused, finalized;

static void attach(void)
{
	if (!machine.modes.cuda)
		machine.modes.cuda = default_cuda;
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++)
		if (releases[i].cuda == machine.modes.cuda)
			release = &releases[i];
	if (!release)
		machine_panic("CUDA release %d is not one that is imitated",
			      (int)machine.modes.cuda);
	activity.per_thread = release->cuda >= 13000;
	clock_start();
	machine_claim();
	machine.tracer = &tracer;
	machine.counts.cupti_touched = 1;
}

CUptiResult library_enter(const char *caller)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (machine_forked())
		machine_breach("%s was called in a forked child", caller);
	pthread_once(&once, attach);
	return finalized ? CUPTI_ERROR_NOT_INITIALIZED : CUPTI_SUCCESS;
}

CUptiResult library_enter_to_change(const char *caller)
{
	CUptiResult status = library_enter(caller);

	if (refused)
		machine_breach("%s was called after the subscription was refused", caller);
	return status;
}

void library_note_subscription(bool was_refused)
{
	refused = was_refused;
}

void library_finalize(void)
{
	finalized = true;
}

static struct timespec after(uint64_t delay_ns)
{
	uint64_t time_ns = clock_read_ns(CLOCK_REALTIME) + delay_ns;

	return (struct timespec){ time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };
}

void library_lock(void)
{
	const int slice_ms = 100; /* in slices, so that time spent stopped hardly counts */

	if (holds_lock)
		machine_breach("CUPTI was called from the buffer request callback");
	for (int waited_ms = 0; pthread_mutex_trylock(&lock); waited_ms += slice_ms) {
		struct timespec deadline = after(slice_ms * NS_PER_MS);

		if (waited_ms >= machine.modes.deadlock_ms)
			machine_breach("deadlock: the buffer request callback is blocked, "
				       "probably on a lock held across a CUPTI call");
		if (pthread_mutex_timedlock(&lock, &deadline) == 0)
			break;
	}
	holds_lock = true;
}

void library_unlock(void)
{
	holds_lock = false;
	pthread_mutex_unlock(&lock);
}

void library_wait(bool briefly)
{
	struct timespec deadline = after(2 * NS_PER_MS);

	if (briefly)
		pthread_cond_timedwait(&changed, &lock, &deadline);
	else
		pthread_cond_wait(&changed, &lock);
}

void library_wake(void)
{
	pthread_cond_broadcast(&changed);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	library_enter(__func__);
	if (!version)
		return CUPTI_ERROR_INVALID_PARAMETER;
	*version = release->api_version;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
	library_enter(__func__);
	switch (result) {
#define NAME(name)                                                                                 \
	case name:                                                                                 \
		*text = #name;                                                                     \
		return CUPTI_SUCCESS;
#include "result_names.h"
#undef NAME
	default:
		return CUPTI_ERROR_INVALID_PARAMETER;
	}
}

CUptiResult cuptiFinalize(void)
{
	library_enter(__func__);
	machine_breach("cuptiFinalize races with other threads and crashes with graphs");
}

__attribute__((destructor)) static void library_unload(void)
{
	if (machine.tracer == &tracer && !machine.exiting)
		machine_breach("libcupti was unloaded after it had been used");
}
