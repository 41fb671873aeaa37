/* A program that takes the steps named on its command line, as NAME or NAME=NUMBER, on OpenCL. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_SIZE 4096
#define KEEP_FRAME __attribute__((noipa))
#define CHECK(call) check(call, #call)

extern cl_device_id device;
extern cl_context context;
extern cl_command_queue queue;
extern cl_program program;
extern cl_mem buffer;
extern cl_kernel plain;

void check(cl_int status, const char *call);
uint64_t clock_ns(clockid_t clock);

/* These return once the objects above exist. Only the second makes a queue. */
void need_program(void);
void need_queue(void);

cl_kernel make_kernel(const char *name);
void launch(cl_command_queue on, cl_kernel kernel, cl_event gate, cl_event *event);

/* A callback, for an atomic_bool. */
void raise_flag(cl_event event, cl_int status, void *flag);

/* clFinish may return before the callbacks have run. This waits for those set before its own. */
void await_callbacks(cl_event event);

/* work.c */
void do_nothing(void *unused);
void step_events(long wanted);
void step_kernels(long count);
void step_transfers(long rounds);
void step_unified(long unused);
void step_command_buffers(long unused);
void step_names(long rounds);
void step_threads(long count);
void step_devices(long count);
void step_poke(long unused);
void step_pace(long count);

/* answers.c */
void step_answers(long unused);

/* lifecycle.c */
void step_stuck(long count);
void step_timed_exit(long unused);
void step_awaited(long by_reading);
void step_late_handler(long count);
void step_background(long unused);
void step_forks(long count);
void step_early_fork(long count);
