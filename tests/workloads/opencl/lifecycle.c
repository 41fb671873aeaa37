/* Steps for exit and fork. */
#include "steps.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static long late_count;
static cl_event late_gate, late_event;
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

static cl_event launch_late(cl_command_queue on, cl_event gate)
{
	cl_event last = NULL;

	for (long i = 0; i < late_count; i++)
		CHECK(clEnqueueFillBuffer(on, late_buffers[gate != NULL], "", 1, 0, 7, gate != NULL,
					  gate ? &gate : NULL, i + 1 == late_count ? &last : NULL));
	return last;
}

static void launch_in_handler(void)
{
	await_callbacks(launch_late(queue, NULL));
}

static void finish_in_handler(void)
{
	atomic_bool called = false;

	CHECK(clSetEventCallback(late_event, CL_COMPLETE, raise_flag, &called));
	CHECK(clSetUserEventStatus(late_gate, CL_COMPLETE));
	while (!called)
		usleep(100);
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
	late_event = launch_late(clCreateCommandQueue(context, device, 0, NULL), late_gate);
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
