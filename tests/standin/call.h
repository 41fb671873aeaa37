/* The two ends of every API call. Inline, so that the API function is the visible frame. */
#pragma once

#include "machine.h"

/* Correlation ids count calls, and wrap without passing through 0. */
static inline uint32_t call_next_correlation(void)
{
	uint64_t number = atomic_fetch_add_explicit(&machine.calls, 1, memory_order_relaxed);

	return (machine.modes.first_id - 1 + number * machine.modes.id_stride) % UINT32_MAX + 1;
}

STANDIN_INLINE void call_notify(struct call *call, CUpti_ApiCallbackSite site)
{
	if (machine.callbacks[call->domain][call->id])
		machine.tracer->notify_call(call, site);
}

static inline void call_check_caller(const char *name)
{
	if (machine_thread.inside)
		machine_breach("%s was called from %s", name, machine_thread.inside);
}

STANDIN_INLINE void call_enter(struct call *call)
{
	struct machine_thread *thread = &machine_thread;

	call_check_caller(call->name);
	if (!machine.started && call->domain == CUPTI_CB_DOMAIN_RUNTIME_API)
		standin_init();
	call->outer = thread->call;
	call->correlation = call->outer && machine.modes.nested_ids == NESTED_IDS_SHARED
				    ? call->outer->correlation
				    : call_next_correlation();
	call->client_data = 0xdeadbeefdeadbeef;
	thread->call = call;
	thread->pinned_ns = thread->entry_ns;
	call_notify(call, CUPTI_API_ENTER);
}

STANDIN_INLINE int call_exit(struct call *call, int status)
{
	struct machine_thread *thread = &machine_thread;

	call->status = status;
	thread->pinned_ns = thread->exit_ns;
	call_notify(call, CUPTI_API_EXIT);
	if (call->outer)
		thread->call = call->outer;
	else
		*thread = (struct machine_thread){};
	return status;
}

/* A call whose callbacks get `values`, the toolkit's structure of its parameters. */
#define CALL_WITH(values, ...)                                                                     \
	(struct call)                                                                              \
	{                                                                                          \
		.name = __func__, .parameters = &(values), .parameters_size = sizeof(values),      \
		__VA_ARGS__                                                                        \
	}

#define DRIVER_ID(name) .domain = CUPTI_CB_DOMAIN_DRIVER_API, .id = CUPTI_DRIVER_TRACE_CBID_##name
#define RUNTIME_ID(name)                                                                           \
	.domain = CUPTI_CB_DOMAIN_RUNTIME_API, .id = CUPTI_RUNTIME_TRACE_CBID_##name
