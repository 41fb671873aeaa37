/* Processes and threads that come and go in known ways. */
#include "spin.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

FRAME static void brief(long microseconds)
{
	spin((double)microseconds / 1000);
}

/* Runs short programs one after another, and prints the CPU time that they took, in ms. */
static void many(long count)
{
	struct rusage usage;

	for (long i = 0; i < count; i++) {
		if (fork() == 0) {
			execl("/proc/self/exe", "tasks", "brief", "3000", NULL);
			_exit(1);
		}
		wait(NULL);
	}
	getrusage(RUSAGE_CHILDREN, &usage);
	printf("%ld\n", (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
				(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
}

FRAME static int in_child(void *unused)
{
	(void)unused;
	spin(100);
	_exit(0);
}

FRAME static void in_parent(void)
{
	spin(100);
}

/* Prints the PID of a child made by each route. */
static void forks(long unused)
{
	static char stack[1 << 16];

	(void)unused;
	for (volatile int route = 0; route < 5; route++) {
		pid_t child;

		if (route == 0)
			child = fork();
		else if (route == 1)
			child = _Fork();
		else if (route == 2)
			child = vfork(); /* NOLINT: the route under test */
		else if (route == 3)
			child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
		else
			child = clone(in_child, stack + sizeof(stack), SIGCHLD, NULL);
		if (child == 0)
			in_child(NULL); /* NOLINT */
		waitpid(child, NULL, 0);
		printf("%d\n", child);
	}
	in_parent();
}

FRAME static void *moving_work(void *name)
{
	prctl(PR_SET_NAME, name);
	spin(100);
	printf("%d\n", gettid());
	return NULL;
}

/* For each line of input, does the same work on a new thread, and prints that thread's ID. */
static void handover(long unused)
{
	(void)unused;
	for (int turn = 0; await_order(); turn++) {
		pthread_t thread;
		char name[24];

		snprintf(name, sizeof(name), "worker %d", turn);
		pthread_create(&thread, NULL, moving_work, name);
		pthread_join(thread, NULL);
	}
}

FRAME static void *serve(void *unused)
{
	volatile char depth[20000];

	depth[0] = 0;
	while (await_order())
		spin(200 + depth[0]);
	return unused;
}

/* A thread that was running before the recording, so that nothing says where its stack ends. */
static void old_thread(long unused)
{
	pthread_t thread;

	(void)unused;
	pthread_create(&thread, NULL, serve, NULL);
	pthread_join(thread, NULL);
}

static void *replace_process(void *unused)
{
	execl("/proc/self/exe", "tasks", "brief", "150000", NULL);
	return unused;
}

static void exec_from_thread(long unused)
{
	pthread_t thread;

	(void)unused;
	in_parent();
	pthread_create(&thread, NULL, replace_process, NULL);
	pause();
}

static void rename_self(long ms)
{
	in_parent();
	prctl(PR_SET_NAME, "a;b\n\033<&>12345\xc3\xa9\xc3\xa9");
	brief(ms * 1000);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "brief", brief },	   { "many", many },
		{ "forks", forks },	   { "handover", handover },
		{ "old", old_thread },	   { "exec", exec_from_thread },
		{ "rename", rename_self }, { 0 },
	};

	return play_scene(scenes, argc, argv);
}
