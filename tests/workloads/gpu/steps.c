/*
 * Usage: gpu-steps STEP[=NUMBER]...
 *
 * Runs work on the CUDA stand-in, a step at a time. `set:MODES` changes the stand-in's modes, and
 * `serve` reads lines of further steps, and answers each with the stand-in's counts.
 */
#include "steps.h"

static const struct {
	const char *name;
	void (*run)(long count);
} steps[] = {
#define X(name) { #name, step_##name },
	STEPS(X)
#undef X
};

void fail_requirement(const char *condition, int line)
{
	fprintf(stderr, "gpu-steps: line %d: not true: %s\n", line, condition);
	_exit(1);
}

pthread_t start_thread(void *(*function)(void *), long argument)
{
	pthread_t thread;

	require(pthread_create(&thread, NULL, function, (void *)argument) == 0);
	return thread;
}

void step_init(long count)
{
	(void)count;
	standin_init();
}

void step_sync(long count)
{
	(void)count;
	standin_synchronize();
}

void step_sleep(long count)
{
	usleep(count * 1000);
}

void step_counts(long count)
{
	(void)count;
	standin_write_counts(STDOUT_FILENO);
}

void step_takeover(long count)
{
	(void)count;
	standin_begin_takeover();
}

void step_end_takeover(long count)
{
	(void)count;
	standin_end_takeover();
}

void step_reset(long count)
{
	(void)count;
	cudaDeviceReset();
}

static void take_step(char *word)
{
	const char *name;

	if (starts_with(word, "set:")) {
		standin_set(word + strlen("set:"));
		return;
	}
	name = strsep(&word, "=");
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (strcmp(name, steps[i].name) == 0) {
			steps[i].run(word ? strtol(word, NULL, 10) : 1);
			return;
		}
	fail_requirement(name, __LINE__);
}

static void serve(void)
{
	char line[1024], *rest;

	while (fgets(line, sizeof(line), stdin)) {
		for (char *word = strtok_r(line, " \n", &rest); word;
		     word = strtok_r(NULL, " \n", &rest))
			take_step(word);
		step_counts(1);
	}
}

static _Noreturn void *serve_and_exit(void *unused)
{
	(void)unused;
	step_counts(1);
	serve();
	exit(0);
}

/* The serving thread ends, be it the main one, and a new one answers from then on. */
void step_hand_over(long count)
{
	(void)count;
	start_thread(serve_and_exit, 0);
	pthread_exit(NULL);
}

int main(int count, char **words)
{
	for (int i = 1; i < count; i++) {
		AUTO_FREE char *word = strdup(words[i]);

		if (strcmp(word, "serve") == 0)
			serve();
		else
			take_step(word);
	}
	return 0;
}
