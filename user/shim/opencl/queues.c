/*
 * Profiling can be turned on only as a queue is made, and a collector may come at any time. So
 * every queue gets it, and a program that did not ask for it is answered as if it were off.
 */
#include "shim/opencl/layer.h"

#define SETS 2048
#define WAYS 8
#define PROPERTIES_MOST 64

/* What was done to the list of properties. */
enum edit {
	NO_EDIT,
	FLAG_ADDED,
	PAIR_ADDED,
	LIST_ADDED,
};

struct queue {
	cl_command_queue handle;
	struct queue_identity identity;
	uint32_t references; /* the program's; its events may be asked about after the last */
	uint8_t edit;
	bool hides_profiling;
};

/* A forked child keeps the table, since its queues keep the flag. Only the lock is wiped. */
static struct queue table[SETS][WAYS];
static uint32_t streams;
static bool some_are_made_unseen;
static pthread_mutex_t *lock;

bool queues_load(void)
{
	lock = map_wiped_on_fork(sizeof(pthread_mutex_t));
	return lock;
}

static struct queue *ways_of(cl_command_queue handle)
{
	return table[mix((uintptr_t)handle, 0) % SETS];
}

/* A released queue's address may be given to one that we did not see being made. */
static struct queue *find(cl_command_queue handle)
{
	struct queue *ways = ways_of(handle);

	for (struct queue *queue = ways; handle && queue < ways + WAYS; queue++)
		if (queue->handle == handle)
			return queue->references || !some_are_made_unseen ? queue : NULL;
	return NULL;
}

/* Returns a copy, whose handle is NULL if the queue is not known. */
static struct queue look_up(cl_command_queue handle)
{
	struct queue copy = { .identity.device = BATCH_DEVICES_MOST };
	const struct queue *queue;

	pthread_mutex_lock(lock);
	if ((queue = find(handle)))
		copy = *queue;
	pthread_mutex_unlock(lock);
	return copy;
}

/* The handle's old place, or else an empty one, or else that of the oldest released queue. */
static struct queue *find_room(cl_command_queue handle)
{
	struct queue *ways = ways_of(handle), *room = NULL;

	for (struct queue *queue = ways; queue < ways + WAYS; queue++) {
		if (queue->handle == handle)
			return queue;
		if (!queue->references && (!room || queue->identity.stream < room->identity.stream))
			room = queue;
	}
	return room;
}

static bool remember(cl_command_queue handle, cl_device_id device, bool hides, enum edit edit)
{
	uint8_t number = devices_number(device);
	cl_command_queue_properties flags = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
	struct queue *room;
	bool in_order;

	next.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof(flags), &flags, NULL);
	in_order = !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	pthread_mutex_lock(lock);
	if ((room = find_room(handle)))
		*room = (struct queue){ handle, { ++streams, number, in_order }, 1, edit, hides };
	pthread_mutex_unlock(lock);
	return room;
}

struct queue_identity queues_identify(cl_command_queue handle)
{
	struct queue queue = look_up(handle);
	cl_device_id device;

	if (queue.handle || next.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE,
						       sizeof(cl_device_id), &device, NULL))
		return queue.identity;
	if (remember(handle, device, false, NO_EDIT))
		return look_up(handle).identity;
	return (struct queue_identity){ .device = devices_number(device) };
}

/* Keeps a queue that was given the flag only if that can be hidden. */
static bool adopt(cl_command_queue handle, cl_device_id device, enum edit edit)
{
	if (!handle || remember(handle, device, true, edit))
		return handle;
	next.clReleaseCommandQueue(handle);
	return false;
}

static cl_command_queue create(cl_context context, cl_device_id device,
			       cl_command_queue_properties flags, cl_int *status)
{
	cl_command_queue handle;

	layer_start();
	if (!(flags & CL_QUEUE_PROFILING_ENABLE)) {
		handle = next.clCreateCommandQueue(context, device,
						   flags | CL_QUEUE_PROFILING_ENABLE, status);
		if (adopt(handle, device, FLAG_ADDED))
			return handle;
	}
	handle = next.clCreateCommandQueue(context, device, flags, status);
	if (handle)
		remember(handle, device, false, NO_EDIT);
	return handle;
}

static enum edit add_profiling(const cl_queue_properties *given,
			       cl_queue_properties edited[PROPERTIES_MOST])
{
	enum edit edit = given ? PAIR_ADDED : LIST_ADDED;
	size_t count = 0;

	for (; given && given[count]; count += 2) {
		if (count + 5 > PROPERTIES_MOST)
			return NO_EDIT;
		edited[count] = given[count];
		edited[count + 1] = given[count + 1];
		if (given[count] != CL_QUEUE_PROPERTIES)
			continue;
		if (given[count + 1] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE))
			return NO_EDIT;
		edited[count + 1] |= CL_QUEUE_PROFILING_ENABLE;
		edit = FLAG_ADDED;
	}
	if (edit != FLAG_ADDED) {
		edited[count++] = CL_QUEUE_PROPERTIES;
		edited[count++] = CL_QUEUE_PROFILING_ENABLE;
	}
	edited[count] = 0;
	return edit;
}

static cl_command_queue create_with_properties(cl_context context, cl_device_id device,
					       const cl_queue_properties *given, cl_int *status)
{
	cl_queue_properties edited[PROPERTIES_MOST];
	enum edit edit = add_profiling(given, edited);
	cl_command_queue handle;

	layer_start();
	if (edit) {
		handle = next.clCreateCommandQueueWithProperties(context, device, edited, status);
		if (adopt(handle, device, edit))
			return handle;
	}
	handle = next.clCreateCommandQueueWithProperties(context, device, given, status);
	if (handle)
		remember(handle, device, false, NO_EDIT);
	return handle;
}

static void count_reference(cl_command_queue handle, int change)
{
	struct queue *queue;

	pthread_mutex_lock(lock);
	if ((queue = find(handle)) && (change > 0 || queue->references))
		queue->references += change;
	pthread_mutex_unlock(lock);
}

static cl_int retain(cl_command_queue handle)
{
	count_reference(handle, 1);
	return next.clRetainCommandQueue(handle);
}

/* Counted first: afterwards the address may be another thread's new queue. */
static cl_int release(cl_command_queue handle)
{
	count_reference(handle, -1);
	return next.clReleaseCommandQueue(handle);
}

/* Undoes the edit in the runtime's answer, and returns the new count. */
static size_t remove_profiling(cl_queue_properties *list, size_t count, enum edit edit)
{
	if (edit == LIST_ADDED)
		return 0;
	for (size_t i = 0; i + 1 < count; i += 2) {
		if (list[i] != CL_QUEUE_PROPERTIES)
			continue;
		list[i + 1] &= ~(cl_queue_properties)CL_QUEUE_PROFILING_ENABLE;
		if (edit == FLAG_ADDED)
			break;
		memmove(list + i, list + i + 2, (count - i - 2) * sizeof(*list));
		return count - 2;
	}
	return count;
}

static cl_int get_info(cl_command_queue handle, cl_command_queue_info name, size_t room,
		       void *value, size_t *size_ret)
{
	struct queue queue = look_up(handle);
	cl_queue_properties answer[PROPERTIES_MOST] = { 0 };
	size_t size;
	cl_int status;

	if (!(name == CL_QUEUE_PROPERTIES && queue.hides_profiling) &&
	    !(name == CL_QUEUE_PROPERTIES_ARRAY && queue.edit))
		return next.clGetCommandQueueInfo(handle, name, room, value, size_ret);
	status = next.clGetCommandQueueInfo(handle, name, sizeof(answer), answer, &size);
	if (status)
		return status;
	if (name == CL_QUEUE_PROPERTIES)
		answer[0] &= ~(cl_queue_properties)CL_QUEUE_PROFILING_ENABLE;
	else
		size = remove_profiling(answer, size / sizeof(*answer), queue.edit) *
		       sizeof(*answer);
	return layer_answer(answer, size, room, value, size_ret);
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t room, void *value,
				 size_t *size_ret)
{
	cl_command_queue handle;

	if (!next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &handle,
				 NULL) &&
	    look_up(handle).hides_profiling)
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return next.clGetEventProfilingInfo(event, name, room, value, size_ret);
}

/* OpenCL 1.0 lets a program turn profiling on and off later. */
static cl_int set_property(cl_command_queue handle, cl_command_queue_properties flags,
			   cl_bool enable, cl_command_queue_properties *old_flags)
{
	const cl_command_queue_properties profiling = CL_QUEUE_PROFILING_ENABLE;
	struct queue before = look_up(handle), *queue;
	cl_int status = next.clSetCommandQueueProperty(
		handle, before.handle && !enable ? flags & ~profiling : flags, enable, old_flags);

	if (status)
		return status;
	if (old_flags && before.hides_profiling)
		*old_flags &= ~profiling;
	pthread_mutex_lock(lock);
	if (flags & profiling && (queue = find(handle)))
		queue->hides_profiling = !enable;
	pthread_mutex_unlock(lock);
	return status;
}

void queues_expect_unseen(void)
{
	pthread_mutex_lock(lock);
	some_are_made_unseen = true;
	pthread_mutex_unlock(lock);
}

void queues_intercept(cl_icd_dispatch *dispatch)
{
	dispatch->clCreateCommandQueue = create;
	dispatch->clCreateCommandQueueWithProperties = create_with_properties;
	dispatch->clRetainCommandQueue = retain;
	dispatch->clReleaseCommandQueue = release;
	dispatch->clGetCommandQueueInfo = get_info;
	dispatch->clGetEventProfilingInfo = get_profiling_info;
	dispatch->clSetCommandQueueProperty = set_property;
}
