/* What the files of the CUDA back end share. */
#pragma once

#include "shim/cuda/layout.h"
#include "shim/shim.h"

#include <cupti.h>

#define CUDA_ENV_LIBRARY "STACKFUSE_CUPTI"

#define CUPTI_FUNCTIONS(X)                                                                         \
	X(GetVersion)                                                                              \
	X(GetResultString)                                                                         \
	X(GetTimestamp)                                                                            \
	X(GetCallbackName)                                                                         \
	X(Subscribe)                                                                               \
	X(Unsubscribe)                                                                             \
	X(EnableCallback)                                                                          \
	X(ActivityRegisterCallbacks)                                                               \
	X(ActivityEnable)                                                                          \
	X(ActivityDisable)                                                                         \
	X(ActivityFlushAll)                                                                        \
	X(ActivityGetNextRecord)                                                                   \
	X(ActivityGetNumDroppedRecords)

struct cupti {
#define X(name) __typeof__(cupti##name) *(name);
	CUPTI_FUNCTIONS(X)
#undef X
	/* NULL before CUDA 13. */
	CUptiResult (*Subscribe_v2)(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
				    void *data, struct cupti_subscriber_names *names);
	uint32_t version;
};

extern struct cupti cupti;

/* library.c: opens CUPTI for good, or says through shim_fail why not. */
bool cupti_open(void *driver);
uint64_t cupti_time_ns(void);

/* calls.c: the callbacks. */
void calls_on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const void *data);
CUptiResult calls_enable(CUpti_SubscriberHandle subscriber, bool enabled);

/* activity.c: the buffers and their records. */
CUptiResult activity_start(void);
void activity_stop(void);
/* False if a forced flush shows that our buffers go to another client. */
bool activity_flush(bool forced);

/* backend.c: CUPTI has finalised itself, and must not be called again. */
void backend_note_fatal_error(const char *message);
