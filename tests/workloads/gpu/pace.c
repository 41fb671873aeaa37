/* Launches by the million, at a steady rate. */
#include "steps.h"

#include <inttypes.h>

static long launches_per_second; /* or 0 for as many as can be made */

void step_rate(long count)
{
	launches_per_second = count;
}

/* Sleeps a millisecond at a time. Returns the thread's CPU time for all but the sleeping. */
static uint64_t keep_pace(long count, void (*launch_one)(long number))
{
	long stride = launches_per_second ? MAX(launches_per_second / 1000, 1) : count;
	uint64_t start_ns = clock_read_ns(CLOCK_MONOTONIC), busy_ns = 0;

	for (long number = 0; number < count;) {
		uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), due_ns;

		for (long end = MIN(number + stride, count); number < end; number++)
			launch_one(number);
		busy_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
		due_ns = launches_per_second
				 ? start_ns + number * NS_PER_SECOND / launches_per_second
				 : 0;
		clock_nanosleep(
			CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND }, NULL);
	}
	return busy_ns;
}

/* Names are as long as PyTorch's usually are. */
FRAME static void launch_common(long number)
{
	static char names[50][160];
	size_t index = number % ARRAY_SIZE(names);

	if (!names[index][0])
		sprintf(names[index], "common_%0140zu", index);
	launch(names[index], 300);
}

void step_pace(long count)
{
	uint64_t start_ns, busy_ns;

	standin_init();
	start_ns = clock_read_ns(CLOCK_MONOTONIC);
	busy_ns = keep_pace(count, launch_common);
	dprintf(STDOUT_FILENO, "{\"busy_ns\": %" PRIu64 ", \"elapsed_ns\": %" PRIu64 "}\n", busy_ns,
		clock_read_ns(CLOCK_MONOTONIC) - start_ns);
}

/* Work that stays unfinished for an hour. Needs the mode `overlap`, or the second would block. */
void step_backlog(long count)
{
	static struct standin_operation nodes[1000];

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		nodes[i] = (struct standin_operation){ .name = "endless",
						       .duration_ns = 3600 * NS_PER_SECOND };
	for (; count > 0; count -= ARRAY_SIZE(nodes))
		standin_launch(STANDIN_CUDA_GRAPH_LAUNCH, nodes, ARRAY_SIZE(nodes));
}

static bool sizes_hidden;

static void launch_scale(uint32_t blocks)
{
	struct standin_operation work = { .name = "scale",
					  .grid = { sizes_hidden ? 132 : blocks, 1, 1 },
					  .duration_ns = 1000 + 100 * blocks };

	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &work, 1);
}

/* Their frames are all of one size, so the depth of the stack does not tell them apart. */
#define SITE(name)                                                                                 \
	FRAME static void name(uint32_t blocks)                                                    \
	{                                                                                          \
		launch_scale(blocks);                                                              \
	}
SITE(site_tiny)
SITE(site_small)
SITE(site_also_small)
SITE(site_large)
SITE(site_huge)

/*
 * The sites' sizes span four orders of magnitude, and the larger the rarer. The two small ones are
 * alike in all that the estimator looks at.
 */
static void launch_from_a_site(long number)
{
	if (number % 1000 == 0)
		site_huge(40000);
	else if (number % 50 == 1)
		site_large(2000);
	else if (number % 10 == 2)
		site_small(300);
	else if (number % 20 == 3)
		site_also_small(260);
	else
		site_tiny(4);
}

void step_sites(long count)
{
	keep_pace(count, launch_from_a_site);
}

/* The same with one grid for all, as when a kernel loops over its work. */
void step_hidden_sites(long count)
{
	sizes_hidden = true;
	step_sites(count);
}

/* Prints the resident size of the shim's file and of the mappings that a fork would wipe. */
void step_memory(long count)
{
	AUTO_FCLOSE FILE *maps = fopen("/proc/self/smaps", "r");
	long total_kb = 0, resident_kb = 0;
	bool of_shim = false;
	char line[4096];

	(void)count;
	while (maps && fgets(line, sizeof(line), maps)) {
		of_shim |= strstr(line, "libstackfuse") != NULL;
		if (starts_with(line, "Rss:"))
			resident_kb = strtol(line + strlen("Rss:"), NULL, 10);
		if (starts_with(line, "VmFlags:")) {
			total_kb += of_shim || strstr(line, " wf") ? resident_kb : 0;
			of_shim = false;
		}
	}
	dprintf(STDOUT_FILENO, "{\"shim_bytes\": %ld}\n", total_kb << 10);
}
