/* What the files of the stand-in CUPTI share. */
#pragma once

#include "base/array.h"
#include "machine.h"

/* library.c */

/* CUDA 13 is imitated with the toolkit's own record, since its libcupti walks the buffers. */
#if CUPTI_API_VERSION >= 130100
typedef CUpti_ActivityKernel11 newest_kernel;
#else
typedef CUpti_ActivityKernel10 newest_kernel;
#endif

/* What differs between CUDA releases. */
struct release {
	int cuda;
	uint32_t api_version;
	uint32_t driver_ids, runtime_ids;
	uint16_t kernel_size, copy_size, device_size;
};

extern const struct release *release;

/* Begins every entry point. Returns an error once CUPTI has finalised itself. */
CUptiResult library_enter(const char *caller);

/* The same, for calls that only the holder of the subscription may make. */
CUptiResult library_enter_to_change(const char *caller);

void library_note_subscription(bool refused);
void library_finalize(void);

/* The lock under which buffers are requested. Waiting too long for it is a breach. */
void library_lock(void);
void library_unlock(void);

/* Waits, with the lock released, for library_wake or for a few milliseconds if `briefly`. */
void library_wait(bool briefly);
void library_wake(void);

/* callbacks.c */

void callbacks_notify_call(struct call *call, CUpti_ApiCallbackSite site);
void callbacks_notify_resource(CUpti_CallbackId id);
void callbacks_fail(void);

/* clock.c */

void clock_start(void);
uint64_t clock_from_monotonic(uint64_t time_ns);
void clock_hand_to_rival(void);

/* buffers.c: all but the flush need the lock */

struct buffer {
	struct buffer *next;
	uint8_t *bytes;
	size_t size, used, records, records_most;
	uint64_t finished_ns; /* when its last operation ends, on CLOCK_MONOTONIC */
	uint64_t checksum;
	struct buffer **lane; /* what points to it while it is being filled */
	enum {
		BUFFER_OUT,
		BUFFER_FOR_WORKER,
		BUFFER_FOR_FLUSH,
		BUFFER_KEPT
	} state;
	bool foreign;
};

struct activity {
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
	bool zeroed, per_thread;
	_Atomic size_t dropped;
};

extern struct activity activity;

void buffers_start(void);

/* Adds the record of work that ends at `end_ns`. False if there is no room for it. */
bool buffers_append(const void *record, size_t size, uint64_t end_ns);

/* Sums whole words, so that a buffer's sum is that of its records. */
uint64_t buffers_checksum(const uint8_t *bytes, size_t size);

/* Gives up on the buffers that are out: they never come back. */
void buffers_keep(void);

/* The same, taking the lock itself. */
void buffers_lose(void);

void buffers_flush(bool forced);
void buffers_deliver_now(void);

/* records.c */

/* Returns 0 for a kind that the stand-in never writes. */
size_t record_size(uint32_t kind);
void records_add(const struct execution *execution);
void records_add_devices(void);

/* delivery.c */

/* What one delivering thread reuses from buffer to buffer. */
struct scratch {
	ARRAY(char) names;
	ARRAY(uint8_t) bytes;
	ARRAY(uint32_t) offsets;
	uint64_t random;
};

void delivery_complete(const struct buffer *buffer, CUpti_BuffersCallbackCompleteFunc complete,
		       struct scratch *scratch);

/* rival.c */

void rival_begin(void);
void rival_end(void);
void rival_request(uint8_t **bytes, size_t *size, size_t *records_most);
void rival_complete(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t used);
bool rival_owns(const uint8_t *bytes);

/* Hands the client a buffer that it did not issue, and checks that it is left alone. */
void rival_misdeliver(CUpti_BuffersCallbackCompleteFunc complete);
