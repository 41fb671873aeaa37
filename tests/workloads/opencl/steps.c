#include "steps.h"

#define KERNEL(name) "kernel void " name "(global int *out) { out[get_global_id(0)] += 1; }\n"

cl_device_id device;
cl_context context;
cl_command_queue queue;
cl_program program;
cl_mem buffer;
cl_kernel plain;

void check(cl_int status, const char *call)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "%s returned %d\n", call, status);
	_exit(1);
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

cl_kernel make_kernel(const char *name)
{
	cl_int status;
	cl_kernel kernel = clCreateKernel(program, name, &status);

	CHECK(status);
	CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
	return kernel;
}

void need_program(void)
{
	const char *source = KERNEL("plain") KERNEL("other");
	cl_platform_id platform;
	cl_int status;

	if (program)
		return;
	CHECK(clGetPlatformIDs(1, &platform, NULL));
	CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	CHECK(status);
	program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
	CHECK(status);
	CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, BUFFER_SIZE, NULL, &status);
	CHECK(status);
	plain = make_kernel("plain");
}

static void step_queue(long flags)
{
	cl_int status;

	need_program();
	queue = clCreateCommandQueueWithProperties(
		context, device, (cl_queue_properties[]){ CL_QUEUE_PROPERTIES, flags, 0 }, &status);
	CHECK(status);
}

static void step_old_queue(long flags)
{
	cl_int status;

	need_program();
	queue = clCreateCommandQueue(context, device, flags, &status);
	CHECK(status);
}

void need_queue(void)
{
	if (!queue)
		step_queue(0);
}

void launch(cl_command_queue on, cl_kernel kernel, cl_event gate, cl_event *event)
{
	CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &(size_t){ 1 }, NULL, gate != NULL,
				     gate ? &gate : NULL, event));
}

void raise_flag(cl_event event, cl_int status, void *flag)
{
	(void)event, (void)status;
	*(atomic_bool *)flag = true;
}

void await_callbacks(cl_event event)
{
	atomic_bool called = false;

	CHECK(clSetEventCallback(event, CL_COMPLETE, raise_flag, &called));
	while (!called)
		usleep(100);
}

static void step_clocks(long unused)
{
	uint64_t least_ns = UINT64_MAX;
	int64_t lead_ns = 0;

	(void)unused;
	for (int round = 0; round < 100; round++) {
		uint64_t before_ns = clock_ns(CLOCK_MONOTONIC),
			 raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		uint64_t width_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;

		if (width_ns < least_ns) {
			least_ns = width_ns;
			lead_ns = (int64_t)(before_ns + width_ns / 2 - raw_ns);
		}
	}
	printf("{\"monotonic_lead_ns\": %ld}\n", lead_ns);
}

static void step_serve(long unused);

static const struct {
	const char *name;
	void (*take)(long number);
} steps[] = {
	{ "answers", step_answers },
	{ "awaited", step_awaited },
	{ "background", step_background },
	{ "clocks", step_clocks },
	{ "command_buffers", step_command_buffers },
	{ "devices", step_devices },
	{ "early_fork", step_early_fork },
	{ "events", step_events },
	{ "forks", step_forks },
	{ "kernels", step_kernels },
	{ "late_handler", step_late_handler },
	{ "names", step_names },
	{ "old_queue", step_old_queue },
	{ "pace", step_pace },
	{ "poke", step_poke },
	{ "queue", step_queue },
	{ "serve", step_serve },
	{ "stuck", step_stuck },
	{ "threads", step_threads },
	{ "timed_exit", step_timed_exit },
	{ "transfers", step_transfers },
	{ "unified", step_unified },
};

static void take(const char *word)
{
	size_t length = strcspn(word, "=");

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (strncmp(word, steps[i].name, length) == 0 && !steps[i].name[length]) {
			steps[i].take(word[length] ? strtol(word + length + 1, NULL, 10) : 1);
			fflush(stdout);
			return;
		}
	check(CL_INVALID_VALUE, word);
}

/* Takes a line of steps at a time from the standard input, and answers each. */
static void step_serve(long unused)
{
	char line[256], *rest;

	(void)unused;
	while (fgets(line, sizeof(line), stdin)) {
		for (char *word = strtok_r(line, " \n", &rest); word;
		     word = strtok_r(NULL, " \n", &rest))
			take(word);
		printf("{\"pid\": %d}\n", getpid());
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		take(argv[i]);
	return 0;
}
