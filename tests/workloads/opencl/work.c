/* Steps that queue work and wait for it. */
#include "steps.h"

#define EVENTS_MOST 4096
#define THREADS 3

static bool wants_events;
static cl_event events[EVENTS_MOST];
static size_t event_count;

void step_events(long wanted)
{
	wants_events = wanted;
}

static cl_event *next_event(void)
{
	check(event_count == EVENTS_MOST, "keeping an event");
	return wants_events ? &events[event_count++] : NULL;
}

/* Prints the total of the events' times, as far as the program may read them. */
static void finish(void)
{
	uint64_t total_ns = 0;

	CHECK(clFinish(queue));
	for (size_t i = 0; i < event_count; i++) {
		cl_ulong start_ns = 0, end_ns = 0;

		clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof(start_ns),
					&start_ns, NULL);
		clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof(end_ns),
					&end_ns, NULL);
		total_ns += end_ns - start_ns;
		CHECK(clReleaseEvent(events[i]));
	}
	if (event_count)
		printf("{\"events_ns\": %lu}\n", total_ns);
	event_count = 0;
}

KEEP_FRAME void step_kernels(long count)
{
	need_queue();
	for (long i = 0; i < count; i++)
		launch(queue, plain, NULL, next_event());
	finish();
}

void do_nothing(void *unused)
{
	(void)unused;
}

#define AT_ONCE 0, NULL, next_event()

static const size_t origin[3];
static char host[BUFFER_SIZE];

KEEP_FRAME static void use_buffers(cl_mem second)
{
	const size_t region[3] = { 16, 4, 2 };
	void *mapped;

	CHECK(clEnqueueTask(queue, plain, AT_ONCE));
	CHECK(clEnqueueNativeKernel(queue, do_nothing, host, 8, 0, NULL, NULL, AT_ONCE));
	CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1000, host, AT_ONCE));
	CHECK(clEnqueueCopyBuffer(queue, buffer, second, 0, 0, 2000, AT_ONCE));
	CHECK(clEnqueueFillBuffer(queue, buffer, "", 1, 0, 3000, AT_ONCE));
	CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4000, host, AT_ONCE));
	CHECK(clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0,
				       host, AT_ONCE));
	CHECK(clEnqueueCopyBufferRect(queue, buffer, second, origin, origin, region, 0, 0, 0, 0,
				      AT_ONCE));
	CHECK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0,
				      host, AT_ONCE));
	mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 500, AT_ONCE, NULL);
	CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, AT_ONCE));
	CHECK(clEnqueueMigrateMemObjects(queue, 1, &second, 0, AT_ONCE));
}

KEEP_FRAME static void use_images(cl_mem image, cl_mem second)
{
	const size_t region[3] = { 8, 8, 1 };
	const cl_uint color[4] = { 0 };
	size_t row;
	cl_int status;
	void *mapped;

	CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, host, AT_ONCE));
	CHECK(clEnqueueFillImage(queue, image, color, origin, region, AT_ONCE));
	CHECK(clEnqueueCopyImage(queue, image, second, origin, origin, region, AT_ONCE));
	CHECK(clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, 0, AT_ONCE));
	CHECK(clEnqueueCopyBufferToImage(queue, buffer, image, 0, origin, region, AT_ONCE));
	CHECK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, host, AT_ONCE));
	mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, origin, region, &row, NULL,
				   AT_ONCE, &status);
	CHECK(status);
	CHECK(clEnqueueUnmapMemObject(queue, image, mapped, AT_ONCE));
}

KEEP_FRAME static void use_shared_memory(void *shared)
{
	CHECK(clEnqueueSVMMemFill(queue, shared, "", 1, 100, AT_ONCE));
	CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, shared, 200, AT_ONCE));
	CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, shared, 300, AT_ONCE));
	CHECK(clEnqueueSVMUnmap(queue, shared, AT_ONCE));
	CHECK(clEnqueueSVMMigrateMem(queue, 1, (const void **)&shared, NULL, 0, AT_ONCE));
}

/* One command of every kind in each round. */
void step_transfers(long rounds)
{
	const cl_image_format format = { CL_RGBA, CL_UNSIGNED_INT8 };
	const cl_image_desc shape = { .image_type = CL_MEM_OBJECT_IMAGE2D,
				      .image_width = 8,
				      .image_height = 8 };
	cl_mem objects[3];
	void *shared;

	need_queue();
	objects[0] = clCreateBuffer(context, CL_MEM_READ_WRITE, BUFFER_SIZE, NULL, NULL);
	for (int i = 1; i < 3; i++)
		objects[i] = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
	shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BUFFER_SIZE, 0);
	for (long i = 0; i < rounds; i++) {
		use_buffers(objects[0]);
		use_images(objects[1], objects[2]);
		use_shared_memory(shared);
	}
	finish();
	clSVMFree(context, shared);
	for (int i = 0; i < 3; i++)
		CHECK(clReleaseMemObject(objects[i]));
}

static void *fetch(const char *name)
{
	cl_platform_id platform;
	void *function;

	CHECK(clGetPlatformIDs(1, &platform, NULL));
	function = clGetExtensionFunctionAddressForPlatform(platform, name);
	check(!function, name);
	return function;
}

#define WAIT_LIST cl_uint, const cl_event *, cl_event *

/* Intel's functions, which only the witness has here. */
void step_unified(long unused)
{
	__typeof__(&clEnqueueSVMMemcpy) copy = fetch("clEnqueueMemcpyINTEL");
	__typeof__(&clEnqueueSVMMemFill) fill = fetch("clEnqueueMemFillINTEL");
	cl_int (*set)(cl_command_queue, void *, cl_int, size_t, WAIT_LIST) =
		fetch("clEnqueueMemsetINTEL");
	cl_int (*migrate)(cl_command_queue, const void *, size_t, cl_mem_migration_flags,
			  WAIT_LIST) = fetch("clEnqueueMigrateMemINTEL");
	void *shared;

	(void)unused;
	need_queue();
	shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BUFFER_SIZE, 0);
	check(copy != fetch("clEnqueueMemcpyINTEL"), "fetching again");
	CHECK(fill(queue, shared, "ab", 2, 4, AT_ONCE));
	CHECK(set(queue, shared, 'c', 1, AT_ONCE));
	CHECK(migrate(queue, shared, 8, 0, AT_ONCE));
	CHECK(copy(queue, CL_TRUE, host, shared, 3, AT_ONCE));
	check(memcmp(host, "cba", 3), "comparing the copy");
	finish();
}

void step_command_buffers(long unused)
{
	(void)unused;
	fetch("clEnqueueCommandBufferKHR");
}

/* Each kernel and queue is released at once, so their handles are used again. */
void step_names(long rounds)
{
	need_queue();
	for (long i = 0; i < 2 * rounds; i++) {
		cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
		cl_kernel kernel = make_kernel(i % 2 ? "plain" : "other");

		launch(own, kernel, NULL, NULL);
		CHECK(clReleaseKernel(kernel));
		CHECK(clFinish(own));
		CHECK(clReleaseCommandQueue(own));
	}
}

KEEP_FRAME static void *work_on_thread(void *count)
{
	cl_kernel kernel = make_kernel("other");

	pthread_setname_np(pthread_self(), "worker");
	for (long i = 0; i < *(long *)count; i++)
		launch(queue, kernel, NULL, NULL);
	CHECK(clFinish(queue));
	CHECK(clReleaseKernel(kernel));
	return NULL;
}

/* They share the queue that the main thread made. */
void step_threads(long count)
{
	pthread_t threads[THREADS];

	need_queue();
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work_on_thread, &count);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* Fills i + 1 bytes on device i. */
void step_devices(long count)
{
	cl_device_id devices[4];
	cl_platform_id platform;

	CHECK(clGetPlatformIDs(1, &platform, NULL));
	CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 4, devices, NULL));
	for (long i = 0; i < count; i++) {
		cl_context own = clCreateContext(NULL, 1, &devices[i], NULL, NULL, NULL);
		cl_command_queue on = clCreateCommandQueue(own, devices[i], 0, NULL);
		cl_mem memory = clCreateBuffer(own, CL_MEM_READ_WRITE, 8, NULL, NULL);

		CHECK(clEnqueueFillBuffer(on, memory, "", 1, 0, i + 1, 0, NULL, NULL));
		CHECK(clFinish(on));
	}
}

/* One fill, with a callback of the program's own. */
void step_poke(long unused)
{
	cl_event event;

	(void)unused;
	need_queue();
	CHECK(clEnqueueFillBuffer(queue, buffer, "", 1, 0, 1, 0, NULL, &event));
	await_callbacks(event);
	CHECK(clReleaseEvent(event));
}

/* Prints the CPU time that the launches took. */
void step_pace(long count)
{
	uint64_t thread_ns, process_ns;

	need_queue();
	thread_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (long done = 0; done < count;) {
		/* The gate keeps the runtime's threads asleep meanwhile, which steadies the cost.
		 */
		cl_event gate = clCreateUserEvent(context, NULL);

		for (int i = 0; i < 500 && done < count; i++, done++)
			launch(queue, plain, i ? NULL : gate, NULL);
		CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
		CHECK(clFinish(queue));
		CHECK(clReleaseEvent(gate));
	}
	printf("{\"thread_ns\": %lu, \"process_ns\": %lu}\n",
	       clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread_ns,
	       clock_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns);
}
