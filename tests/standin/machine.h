/* The state that the stand-in's three libraries share. It lives in the driver. */
#pragma once

#include "base/clock.h"
#include "base/common.h"
#include "standin.h"

#include <cupti.h>
#include <stdatomic.h>

/* Each mode with its default. docs/standin.md says what they do. */
#define MACHINE_MODES(X)                                                                           \
	X(devices, 2)                                                                              \
	X(first_gpu, 0)                                                                            \
	X(overlap, 0)                                                                              \
	X(cuda, 0)                                                                                 \
	X(first_id, UINT32_MAX - 20)                                                               \
	X(id_stride, 1)                                                                            \
	X(nested_ids, 0)                                                                           \
	X(chevrons, 505)                                                                           \
	X(fail_every, 0)                                                                           \
	X(no_record_every, 0)                                                                      \
	X(null_symbol_every, 7)                                                                    \
	X(one_symbol_pointer, 0)                                                                   \
	X(refuse, 0)                                                                               \
	X(takeover_after, 0)                                                                       \
	X(foreign_every, 0)                                                                        \
	X(fatal_after, 0)                                                                          \
	X(fatal_message, 0)                                                                        \
	X(keep_buffers, 0)                                                                         \
	X(early_records, 0)                                                                        \
	X(empty_every, 8)                                                                          \
	X(drop_every, 0)                                                                           \
	X(zero_time_every, 0)                                                                      \
	X(reversed_time_every, 0)                                                                  \
	X(zero_id_every, 0)                                                                        \
	X(clock_offset_ns, 0)                                                                      \
	X(clock_drift_ppm, 0)                                                                      \
	X(clock_step_after, 0)                                                                     \
	X(clock_step_ns, 0)                                                                        \
	X(real_walker, 0)                                                                          \
	X(deadlock_ms, 30000)

enum nested_ids {
	NESTED_IDS_SHARED,
	NESTED_IDS_INNER_RECORDED,
	NESTED_IDS_OUTER_RECORDED,
};

#define CALLBACK_IDS_MOST 1024

/* An API call in progress. */
struct call {
	CUpti_CallbackDomain domain;
	CUpti_CallbackId id;
	const char *name;
	const void *parameters;
	size_t parameters_size;
	bool launches_kernel;
	int status;
	uint32_t correlation;
	uint64_t client_data;
	struct call *outer;
};

/* An operation as a device runs it. Times are on CLOCK_MONOTONIC. */
struct execution {
	const struct standin_operation *operation;
	uint64_t start_ns;
	uint32_t correlation, runtime_correlation;
	uint32_t graph, node; /* from 1; 0 outside graphs */
	bool asynchronous;
};

/* How the driver reaches CUPTI, once a client has touched it. */
struct tracer {
	void (*notify_call)(struct call *call, CUpti_ApiCallbackSite site);
	void (*notify_resource)(CUpti_CallbackId id);
	void (*record)(const struct execution *execution);
	void (*record_devices)(void);
	void (*deliver_now)(void);
	void (*begin_takeover)(void);
	void (*end_takeover)(void);
	void (*fail)(void);
	void (*lose_buffers)(void);
};

struct machine {
	struct {
#define X(name, value) _Atomic int64_t name;
		MACHINE_MODES(X)
#undef X
	} modes;
	struct {
#define X(name) _Atomic uint64_t name;
		STANDIN_COUNTS(X)
#undef X
	} counts;
	_Atomic bool callbacks[CUPTI_CB_DOMAIN_SIZE][CALLBACK_IDS_MOST];
	const struct tracer *_Atomic tracer;
	_Atomic bool started, exiting;
	_Atomic uint64_t calls;

	/* CUDA or CUPTI is in use, here or in an ancestor. A fork wipes the mark. */
	_Atomic bool claimed;
	_Atomic bool *mark;
};

struct machine_thread {
	struct call *call;			    /* the innermost */
	const struct standin_operation *operations; /* of the launch at hand */
	size_t count;
	uint64_t entry_ns, exit_ns, pinned_ns;
	const char *inside; /* the kind of client code that is running, or NULL */
};

enum submit_flags {
	SUBMIT_KERNEL = 1,
	SUBMIT_GRAPH = 2,
	SUBMIT_BLOCKING = 4,
};

extern struct machine machine;
extern __thread struct machine_thread machine_thread __attribute__((tls_model("initial-exec")));

/* Reports that the client broke CUPTI's rules, and aborts. */
_Noreturn void machine_breach(const char *format, ...) PRINTF_LIKE(1, 2);

/* Reports a fault of the workload or of the stand-in itself, and aborts. */
_Noreturn void machine_panic(const char *format, ...) PRINTF_LIKE(1, 2);

void machine_claim(void);
const char *machine_device_name(uint32_t device);
CUuuid machine_device_uuid(uint32_t device);

/* Runs the work that this thread has described, for the call that it is in. */
CUresult machine_submit(enum submit_flags flags);

/* For programs that nvcc compiled: their kernels, their graphs, and the work of the call at hand.
 */
void machine_add_kernel(const void *handle, const char *name);
void machine_begin_capture(void);
void *machine_end_capture(void);
void machine_read_work(void);

/* When the work now queued on a stream will be done: never before now. */
uint64_t machine_stream_idle_ns(uint32_t device, uint32_t stream);
void machine_sleep_until(uint64_t time_ns);
void machine_wait_for_devices(void);

#define MACHINE_CONTEXT(device) ((CUcontext)STANDIN_HANDLE(0xc0000 + (device)))

#define machine_count(name, amount)                                                                \
	atomic_fetch_add_explicit(&machine.counts.name, amount, memory_order_relaxed)

static inline bool machine_forked(void)
{
	return machine.claimed && !*machine.mark;
}

/* Whether a mode of the "every Nth" sort strikes the item with this number. */
static inline bool strikes(int64_t every, uint64_t number)
{
	return every > 0 && number % every == 0;
}
