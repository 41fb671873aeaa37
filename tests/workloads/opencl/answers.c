/* Prints what a program can learn from the runtime, which must be the same with the layer. */
#include "steps.h"

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define PATIENCE_NS UINT64_C(10000000000)

static cl_uint event_references(cl_event event)
{
	cl_uint count;

	CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof(count), &count, NULL));
	return count;
}

static cl_uint queue_references(cl_command_queue of)
{
	cl_uint count;

	CHECK(clGetCommandQueueInfo(of, CL_QUEUE_REFERENCE_COUNT, sizeof(count), &count, NULL));
	return count;
}

static cl_int event_status(cl_event event)
{
	cl_int status;

	CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status,
			     NULL));
	return status;
}

static cl_int read_time(cl_event event)
{
	return clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(cl_ulong),
				       &(cl_ulong){ 0 }, NULL);
}

static void show_queue_info(cl_command_queue of, cl_command_queue_info name)
{
	for (size_t room = 0; room <= 32; room += 8) {
		cl_ulong words[4] = { 7, 7, 7, 7 };
		size_t size = 0;
		cl_int status = clGetCommandQueueInfo(of, name, room, room ? words : NULL, &size);

		printf("info %x in %zu: %d, %zu: %lx %lx %lx %lx\n", name, room, status,
		       status ? 0 : size, words[0], words[1], words[2], words[3]);
	}
}

/* It uses no buffer, since PoCL's buffers hold on to the last event that touched them. */
static void run_nothing(cl_command_queue on, cl_event gate, cl_event *event)
{
	CHECK(clEnqueueNativeKernel(on, do_nothing, &gate, 1, 0, NULL, NULL, 1, &gate, event));
}

static void show_queue(cl_command_queue of)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	cl_event gate = clCreateUserEvent(context, NULL), event;

	show_queue_info(of, CL_QUEUE_PROPERTIES);
	show_queue_info(of, CL_QUEUE_PROPERTIES_ARRAY);
	run_nothing(of, gate, NULL);
	run_nothing(of, gate, &event);
	SHOW(event_references(event));
	SHOW(queue_references(of));
	SHOW(event_status(event));
	SHOW(read_time(event));
	CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
	CHECK(clFinish(of));
	await_callbacks(event);
	SHOW(read_time(gate));
	SHOW(read_time(event));
	SHOW(clGetEventProfilingInfo(event, 1, 0, NULL, NULL));

	/* The runtime drops its own references a moment later. Ours and the event's remain. */
	while ((event_references(event) > 1 || queue_references(of) > 2) &&
	       clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(100);
	check(clock_ns(CLOCK_MONOTONIC) >= deadline_ns, "waiting for the references to go");
	SHOW(event_references(event));
	SHOW(queue_references(of));
	SHOW(clRetainCommandQueue(of));
	SHOW(clReleaseCommandQueue(of));
	SHOW(clReleaseCommandQueue(of));
	SHOW(read_time(event));
	CHECK(clReleaseEvent(event));
	CHECK(clReleaseEvent(gate));
}

static void show_queues(void)
{
	show_queue(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
	show_queue(clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){ 0 },
						      NULL));
	for (cl_command_queue_properties flags = 0; flags < 4; flags++) {
		const cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, flags, 0 };

		show_queue(clCreateCommandQueue(context, device, flags, NULL));
		show_queue(clCreateCommandQueueWithProperties(context, device, list, NULL));
	}
}

static void show_refusals(void)
{
	const cl_queue_properties unknown[] = { 0x7777, 1, 0 };
	cl_event untouched = (cl_event)&queue;
	cl_int status;

	SHOW(clCreateCommandQueue(context, device, 1 << 20, &status) ? 1 : status);
	SHOW(clCreateCommandQueue(context, NULL, 0, &status) ? 1 : status);
	SHOW(clCreateCommandQueueWithProperties(context, device, unknown, &status) ? 1 : status);
	SHOW(clGetCommandQueueInfo(NULL, CL_QUEUE_PROPERTIES, 0, NULL, NULL));
	SHOW(clReleaseCommandQueue(NULL));
	SHOW(read_time(NULL));
	SHOW(clEnqueueTask(NULL, plain, 0, NULL, NULL));
	SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1, &status, 1, NULL, &untouched));
	SHOW(clEnqueueNDRangeKernel(queue, plain, 0, NULL, NULL, NULL, 0, NULL, NULL));
	SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, BUFFER_SIZE, 1, &status, 0, NULL, NULL));
	SHOW(clEnqueueMapBuffer(queue, NULL, CL_TRUE, 0, 0, 1, 0, NULL, NULL, &status) ? 1
										       : status);
	SHOW(clEnqueueMapBuffer(queue, NULL, CL_TRUE, 0, 0, 1, 0, NULL, NULL, NULL) != NULL);
	SHOW(untouched == (cl_event)&queue);
}

static void show_failure(void)
{
	cl_event gate = clCreateUserEvent(context, NULL), event;

	run_nothing(queue, gate, &event);
	SHOW(clSetUserEventStatus(gate, -5));
	SHOW(clWaitForEvents(1, &event));
	SHOW(event_status(event));
	SHOW(read_time(event));
	SHOW(event_references(event));
	SHOW(clFinish(queue));
	CHECK(clReleaseEvent(event));
	CHECK(clReleaseEvent(gate));
}

void step_answers(long unused)
{
	(void)unused;
	need_queue();
	show_queues();
	show_refusals();
	show_failure();
}
