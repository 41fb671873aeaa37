/* Steps for exit and fork. */
#include "steps.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static long late_count;
static cl_event late_gate;
static atomic_long late_callbacks;
static uint64_t exit_ns;
static cl_mem late_buffers[2];
static atomic_bool background_runs;

/* Fills that never run. */
void step_stuck(long count)
{
	cl_command_queue own;
	cl_mem memory;
	cl_event gate;

	need_program();
	own = clCreateCommandQueue(context, device, 0, NULL);
	memory = clCreateBuffer(context, CL_MEM_READ_WRITE, 8, NULL, NULL);
	gate = clCreateUserEvent(context, NULL);
	for (long i = 0; i < count; i++)
		CHECK(clEnqueueFillBuffer(own, memory, "", 1, 0, 8, !i, i ? NULL : &gate, NULL));
}

static void count_callback(cl_event event, cl_int status, void *unused)
{
	(void)event, (void)status, (void)unused;
	late_callbacks++;
}

static void launch_late(cl_command_queue on, cl_event gate)
{
	cl_event event;

	for (long i = 0; i < late_count; i++) {
		CHECK(clEnqueueFillBuffer(on, late_buffers[gate != NULL], "", 1, 0, 7, gate != NULL,
					  gate ? &gate : NULL, &event));
		if (gate)
			CHECK(clSetEventCallback(event, CL_COMPLETE, count_callback, NULL));
	}
}

static void launch_in_handler(void)
{
	launch_late(queue, NULL);
	CHECK(clFinish(queue));
}

static void finish_in_handler(void)
{
	CHECK(clSetUserEventStatus(late_gate, CL_COMPLETE));
	while (late_callbacks < late_count)
		usleep(100);
}

static void start_timing(void)
{
	exit_ns = clock_ns(CLOCK_MONOTONIC);
}

static void stop_timing(void)
{
	printf("{\"exit_ns\": %lu}\n", clock_ns(CLOCK_MONOTONIC) - exit_ns);
}

/* Prints how long the shim's exit handler took. It must come before any other step. */
void step_timed_exit(long unused)
{
	(void)unused;
	need_program();
	atexit(stop_timing);
	need_queue();
	atexit(start_timing);
}

/* Two fills, of which the program waits for the second: by its event, or by a blocking read. */
void step_awaited(long by_reading)
{
	cl_event event;
	char byte;

	need_queue();
	for (int i = 0; i < 2; i++)
		CHECK(clEnqueueFillBuffer(queue, buffer, "", 1, 0, 1, 0, NULL, &event));
	if (by_reading)
		CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1, &byte, 0, NULL, NULL));
	else
		CHECK(clWaitForEvents(1, &event));
}

/*
 * Handlers that are registered before the first queue run after the shim's. One launches fills of
 * 7 bytes, and the last only lets earlier ones finish. Kernels would need PoCL's compiler, which
 * is torn down at exit.
 */
void step_late_handler(long count)
{
	need_program();
	atexit(finish_in_handler);
	atexit(launch_in_handler);
	need_queue();
	late_count = count;
	for (int i = 0; i < 2; i++)
		late_buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, 8, NULL, NULL);
	late_gate = clCreateUserEvent(context, NULL);
	launch_late(clCreateCommandQueue(context, device, 0, NULL), late_gate);
}

static _Noreturn void *read_for_ever(void *unused)
{
	cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
	cl_mem memory = clCreateBuffer(context, CL_MEM_READ_WRITE, 8, NULL, NULL);
	char byte;

	for ((void)unused;; background_runs = true) {
		CHECK(clEnqueueReadBuffer(own, memory, CL_TRUE, 0, 1, &byte, 0, NULL, NULL));
		usleep(200);
	}
}

/* A thread that goes on through the exit. */
void step_background(long unused)
{
	pthread_t thread;

	(void)unused;
	need_queue();
	pthread_create(&thread, NULL, read_for_ever, NULL);
	pthread_detach(thread);
	while (!background_runs)
		usleep(100);
}

static void launch_in_child(pid_t pid, long count)
{
	cl_command_queue_properties flags;
	cl_kernel kernel;
	int status;

	if (pid) {
		check(waitpid(pid, &status, 0) != pid || status, "the child");
		return;
	}
	need_queue();
	kernel = make_kernel("other");
	for (long i = 0; i < count; i++)
		launch(queue, kernel, NULL, NULL);
	CHECK(clFinish(queue));
	CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof(flags), &flags, NULL));
	exit(flags != 0);
}

/* Needs PoCL's "basic" device, which has no threads and so works in a child. */
void step_forks(long count)
{
	need_queue();
	launch_in_child(fork(), count);
	launch_in_child(_Fork(), count);
	launch_in_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), count);
}

/* The same, with the layer loaded but no queue made yet. */
void step_early_fork(long count)
{
	need_program();
	launch_in_child(fork(), count);
}
