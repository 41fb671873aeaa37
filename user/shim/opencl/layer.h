/*
 * The OpenCL back end, which the ICD loader puts between a program and its runtime. It turns
 * profiling on in every queue and hides that, and has each command's event call it on completion.
 * It holds no reference to any object, and the shim's own thread never calls OpenCL.
 */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300

#include "shim/shim.h"

#include <CL/cl_icd.h>

/* The next layer, or the loader's way to the runtime. */
extern cl_icd_dispatch next;

/* The back end's clock. It is PoCL's too, whose times therefore need no estimate. */
static inline uint64_t layer_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Starts the shim, once. A program that only lists the devices never gets this far. */
void layer_start(void);

/* Answers a query as every clGet...Info function does. */
cl_int layer_answer(const void *answer, size_t size, size_t room, void *value, size_t *size_ret);

/* devices.c */

bool devices_load(void);

/* Describes the device to the collector when it is first seen. A sub-device counts as its root. */
uint8_t devices_number(cl_device_id device);

/* queues.c */

struct queue_identity {
	uint32_t stream;
	uint8_t device; /* BATCH_DEVICES_MOST if it is not known */
	bool in_order;
};

bool queues_load(void);
void queues_intercept(cl_icd_dispatch *dispatch);
struct queue_identity queues_identify(cl_command_queue queue);

/* From now on the program may make queues without the layer's knowing. */
void queues_expect_unseen(void);

/* enqueue.c */

void enqueue_intercept(cl_icd_dispatch *dispatch);

/* NULL if there is no wrapper of that name, or if it already serves another runtime's function. */
void *enqueue_wrap_extension(const char *name, void *function);

/* extensions.c */

void extensions_intercept(cl_icd_dispatch *dispatch);

/* Tells the recording if the program has fetched a function whose work is not seen. */
void extensions_report(void);

/* commands.c */

/* A command that the runtime has accepted. */
struct command {
	enum batch_operation_kind kind;
	const char *name; /* copied */
	uint64_t size;	  /* in bytes, or a kernel's work-items */
	uint64_t called_ns, returned_ns;
	bool is_over; /* the call waited for it */
};

bool commands_load(void);

/* Notes the launch, and reports the work once its event is complete. */
void commands_add(const struct command *command, cl_command_queue queue, cl_event event);

/* The program has waited for these events, or for what this queue held at that time. */
void commands_note_events(cl_uint count, const cl_event *events);
void commands_note_queue(cl_command_queue queue, uint64_t time_ns);

void commands_flush(bool at_exit);
