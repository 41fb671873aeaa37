/*
 * Threads that are stuck in known ways. `hangs SCENE [COUNT]` prints a line "NAME TID ADDRESS" for
 * each thread as it starts to wait, and then "ready". Built as a library, it lends Python its
 * locks.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t together;
static volatile unsigned long work;
static int nothing; /* an empty epoll set */

KEPT void announce(const char *name, const void *address)
{
	pthread_setname_np(pthread_self(), name);
	dprintf(STDOUT_FILENO, "%s %d %p\n", name, gettid(), address);
}

void *lock_address(int which)
{
	return &locks[which];
}

KEPT void take_lock(int which)
{
	pthread_mutex_lock(&locks[which]);
	work++;
}

/* Even a stop that no handler sees makes this call fail. */
KEPT static void *doze(void *unused)
{
	struct epoll_event event;

	for (int times = 0; epoll_wait(nothing, &event, 1, -1) < 0 && errno == EINTR; times++)
		if (!times)
			dprintf(STDOUT_FILENO, "woken\n");
	return unused;
}

static pthread_t start(void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	if (pthread_create(&thread, &attributes, body, argument) != 0)
		exit(1);
	return thread;
}

KEPT static void *cross(void *second)
{
	take_lock(!second);
	announce(second ? "second" : "first", &locks[!!second]);
	pthread_barrier_wait(&together);
	take_lock(!!second);
	return NULL;
}

KEPT static void *write_shared(void *unused)
{
	pthread_rwlock_wrlock(&shared);
	announce("writer", NULL);
	pthread_barrier_wait(&together);
	return doze(unused);
}

KEPT static void *read_shared(void *unused)
{
	announce("reader", &shared);
	pthread_barrier_wait(&together);
	pthread_rwlock_rdlock(&shared);
	return unused;
}

KEPT static void *spin(void *unused)
{
	announce("spinner", NULL);
	pthread_barrier_wait(&together);
	while (!unused)
		work++;
	return unused;
}

KEPT static void *fidget(void *unused)
{
	announce("fidget", NULL);
	pthread_barrier_wait(&together);
	while (!unused)
		usleep(1);
	return unused;
}

/* The parent of a vfork is in state D until its child ends. */
KEPT static void *await_child(void *unused)
{
	announce("vforker", NULL);
	pthread_barrier_wait(&together);
	if (vfork() == 0)	/* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		_exit(pause()); /* NOLINT(clang-analyzer-unix.Vfork) */
	return unused;
}

KEPT static void handler(int number)
{
	doze(&number);
}

KEPT static void *interrupted(void *unused)
{
	sigaltstack(&(stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	announce("signalled", NULL);
	pthread_barrier_wait(&together);
	raise(SIGUSR1);
	return unused;
}

KEPT static void *abandon(void *unused)
{
	take_lock(0);
	announce("leaver", &locks[0]);
	return unused;
}

static void set_lock_kind(const char *kind)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	if (strcmp(kind, "robust") == 0)
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (strcmp(kind, "inherit") == 0)
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	/* The kernel would refuse a cycle of two locks that lend priority. */
	pthread_mutex_init(&locks[0], &attributes);
}

KEPT static void run_medley(const char *kind)
{
	pthread_t first;

	set_lock_kind(kind);
	pthread_barrier_init(&together, NULL, 9);
	first = start(cross, NULL);
	start(cross, &first);
	start(write_shared, NULL);
	start(read_shared, NULL);
	start(spin, NULL);
	start(fidget, NULL);
	start(await_child, NULL);
	start(interrupted, NULL);
	pthread_barrier_wait(&together);
	dprintf(STDOUT_FILENO, "ready\n");
	pthread_join(first, NULL);
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "", *detail = argc > 2 ? argv[2] : "";

	nothing = epoll_create1(0);
	if (strcmp(scene, "medley") == 0)
		run_medley(detail);
	if (strcmp(scene, "abandoned") == 0)
		pthread_join(start(abandon, NULL), NULL);
	for (long i = strcmp(scene, "crowd") ? 0 : strtol(detail, NULL, 10); i > 1; i--)
		start(doze, NULL);
	dprintf(STDOUT_FILENO, "ready\n");
	if (strcmp(scene, "abandoned") == 0)
		take_lock(0);
	if (strcmp(detail, "leaderless") == 0) {
		start(doze, NULL);
		pthread_exit(NULL);
	}
	doze(NULL);
	return 1;
}
