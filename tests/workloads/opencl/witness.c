/*
 * A user's own layer, which lies between ours and the runtime. For each callback that is set
 * through it, it appends the PID and the runtime's start and end times to the file WITNESS_LOG.
 *
 *   WITNESS_SHIFT_NS   is added to every time that it passes up, as if the device had its own clock
 *   WITNESS_DELAY_US   makes each callback late, on a thread of its own, as some runtimes do
 *   WITNESS_REPEATS    makes it call each callback again, as the next command completes
 *
 * It also offers Intel's functions for unified shared memory, which it carries out as SVM commands.
 */
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl_icd.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct callback {
	void (*function)(cl_event event, cl_int status, void *data);
	void *data;
	cl_event event; /* of a late one */
};

static cl_icd_dispatch next, dispatch;
static long shift_ns, delay_us;
static int log_fd, repeats;

static cl_int read_time(cl_event event, cl_profiling_info name, size_t room, void *value,
			size_t *size)
{
	cl_int status = next.clGetEventProfilingInfo(event, name, room, value, size);

	if (!status && value)
		*(cl_ulong *)value += shift_ns;
	return status;
}

static void repeat_previous(cl_event event, struct callback latest)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct callback previous;

	pthread_mutex_lock(&lock);
	if (previous.function)
		previous.function(event, CL_COMPLETE, previous.data);
	previous = latest;
	pthread_mutex_unlock(&lock);
}

static void on_complete(cl_event event, cl_int status, void *given)
{
	struct callback callback = *(struct callback *)given;
	cl_ulong start_ns = 0, end_ns = 0;

	free(given);
	next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof(start_ns), &start_ns,
				     NULL);
	next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(end_ns), &end_ns,
				     NULL);
	dprintf(log_fd, "%d %lu %lu\n", getpid(), start_ns, end_ns);
	callback.function(event, status, callback.data);
	if (repeats)
		repeat_previous(event, callback);
}

static void *call_late(void *given)
{
	cl_event event = ((struct callback *)given)->event;

	usleep(delay_us);
	on_complete(event, CL_COMPLETE, given);
	return NULL;
}

static void defer(cl_event event, cl_int status, void *given)
{
	pthread_t thread;

	(void)status;
	next.clRetainEvent(event);
	if (pthread_create(&thread, NULL, call_late, given))
		abort();
	pthread_detach(thread);
}

static cl_int set_callback(cl_event event, cl_int status,
			   void (*function)(cl_event, cl_int, void *), void *data)
{
	struct callback *callback = malloc(sizeof(*callback));

	if (!callback)
		return CL_OUT_OF_HOST_MEMORY;
	*callback = (struct callback){ function, data, event };
	return next.clSetEventCallback(event, status, delay_us ? defer : on_complete, callback);
}

static cl_int set_memory(cl_command_queue queue, void *to, cl_int value, size_t size, cl_uint count,
			 const cl_event *waits, cl_event *event)
{
	return next.clEnqueueSVMMemFill(queue, to, &value, 1, size, count, waits, event);
}

static cl_int migrate(cl_command_queue queue, const void *memory, size_t size,
		      cl_mem_migration_flags flags, cl_uint count, const cl_event *waits,
		      cl_event *event)
{
	return next.clEnqueueSVMMigrateMem(queue, 1, &memory, &size, flags, count, waits, event);
}

static void *fetch(cl_platform_id platform, const char *name)
{
	if (strcmp(name, "clEnqueueMemcpyINTEL") == 0)
		return next.clEnqueueSVMMemcpy;
	if (strcmp(name, "clEnqueueMemFillINTEL") == 0)
		return next.clEnqueueSVMMemFill;
	if (strcmp(name, "clEnqueueMemsetINTEL") == 0)
		return set_memory;
	if (strcmp(name, "clEnqueueMigrateMemINTEL") == 0)
		return migrate;
	return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

/* The loader asks only for the version. */
cl_int clGetLayerInfo(cl_uint name, size_t room, void *value, size_t *size)
{
	(void)name, (void)room, (void)size;
	*(cl_uint *)value = 100;
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
		   const cl_icd_dispatch **dispatch_ret)
{
	next = *target;
	shift_ns = strtol(getenv("WITNESS_SHIFT_NS") ?: "0", NULL, 10);
	delay_us = strtol(getenv("WITNESS_DELAY_US") ?: "0", NULL, 10);
	repeats = getenv("WITNESS_REPEATS") != NULL;
	log_fd = open(getenv("WITNESS_LOG") ?: "/dev/null", O_WRONLY | O_CREAT | O_APPEND, 0644);
	dispatch.clGetEventProfilingInfo = read_time;
	dispatch.clSetEventCallback = set_callback;
	dispatch.clGetExtensionFunctionAddressForPlatform = fetch;
	*count_ret = count;
	*dispatch_ret = &dispatch;
	return CL_SUCCESS;
}
