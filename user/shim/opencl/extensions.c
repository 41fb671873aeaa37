/*
 * An extension's functions go straight to the runtime, past every layer. The layer sees only the
 * program fetch them, so it then hands out a wrapper, or else owns up to work that it will miss.
 */
#include "shim/opencl/layer.h"

/* The first such function. A forked child keeps it, as it keeps the pointer. */
static char bypass[64];
static atomic_bool bypass_is_claimed, bypass_is_written;

/* Like markers and barriers, the others only order work or pass an object on. */
static bool queues_work(const char *name)
{
	static const char *const others[] = { "Acquire", "Release", "Semaphore", "Advise", "Free" };

	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (strstr(name, others[i]))
			return false;
	return strncmp(name, "clEnqueue", 9) == 0;
}

static void *hand_out(const char *name, void *function)
{
	void *wrapper;

	if (!name || !function)
		return function;
	if (strncmp(name, "clCreate", 8) == 0 && strstr(name, "CommandQueue")) {
		queues_expect_unseen();
		layer_start();
	}
	if (!queues_work(name))
		return function;
	if ((wrapper = enqueue_wrap_extension(name, function)))
		return wrapper;
	if (!atomic_exchange(&bypass_is_claimed, true)) {
		memcpy(bypass, name, strnlen(name, sizeof(bypass) - 1));
		bypass_is_written = true;
	}
	return function;
}

static void *fetch(const char *name)
{
	return hand_out(name, next.clGetExtensionFunctionAddress(name));
}

static void *fetch_for_platform(cl_platform_id platform, const char *name)
{
	return hand_out(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void extensions_intercept(cl_icd_dispatch *dispatch)
{
	dispatch->clGetExtensionFunctionAddress = fetch;
	dispatch->clGetExtensionFunctionAddressForPlatform = fetch_for_platform;
}

void extensions_report(void)
{
	if (bypass_is_written)
		shim_set_status(BATCH_BYPASSED, bypass);
}
