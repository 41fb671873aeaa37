/* What the workloads share. They count CPU time, so that a busy machine cannot change a result. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A function that keeps a frame and a name of its own. */
#define FRAME __attribute__((noinline, used))

static inline double thread_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void work(int rounds)
{
	for (int i = 0; i < rounds; i++)
		__asm__ volatile("" ::: "memory");
}

static inline __attribute__((always_inline)) void spin(double ms)
{
	for (double end = thread_ms() + ms; thread_ms() < end;)
		work(200000);
}

/* Says "ready", and waits for a line. False at the end of the input. */
static inline int await_order(void)
{
	char line[64];

	puts("ready");
	fflush(stdout);
	return fgets(line, sizeof(line), stdin) != NULL;
}

struct scene {
	const char *name;
	void (*play)(long number);
};

/* Usage of every program of scenes: PROGRAM SCENE [NUMBER] */
static inline __attribute__((always_inline)) int play_scene(const struct scene *scenes, int argc,
							    char **argv)
{
	for (; argc > 1 && scenes->name; scenes++) {
		if (strcmp(scenes->name, argv[1]) == 0) {
			scenes->play(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
			return 0;
		}
	}
	fputs("no such scene\n", stderr);
	return 2;
}
