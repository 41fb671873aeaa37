/* Threads that wait in known ways, and measure their own lives. Usage: waits SCENE [NUMBER] */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	NAPS = 10,
	NAP_MS = 20,
};

static int there[2], back[2], parcels[2], alarm_bell[2];
static long rounds;
static cpu_set_t allowed;

static long long clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void put(int fd)
{
	if (write(fd, "", 1) != 1)
		abort();
}

static inline __attribute__((always_inline)) void get(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		abort();
}

/* Moves to the `index`th of the CPUs that the process may use, counting round. */
static void pin(int index)
{
	cpu_set_t one;
	int cpu = -1;

	for (int left = index % CPU_COUNT(&allowed); left >= 0; left -= !!CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static FRAME void nap(void)
{
	usleep(NAP_MS * 1000);
}

static FRAME void wanderer(void)
{
	for (int i = 0; i < NAPS; i++) {
		pin(i);
		nap();
	}
}

static FRAME void producer(void)
{
	for (int i = 0; i < NAPS; i++) {
		spin(NAP_MS / 2.0);
		nap();
		put(parcels[1]);
	}
}

static FRAME void consumer(void)
{
	for (int i = 0; i < NAPS; i++)
		get(parcels[0]);
}

static FRAME void ping(void)
{
	pin(0);
	for (long i = 0; i < rounds; i++) {
		put(there[1]);
		get(back[0]);
	}
}

static FRAME void pong(void)
{
	pin(0);
	for (long i = 0; i < rounds; i++) {
		get(there[0]);
		put(back[1]);
	}
}

static FRAME void hog(void)
{
	pin(1);
	spin(100);
}

static FRAME void never(void)
{
	for (;;)
		pause();
}

static FRAME void late(void)
{
	get(alarm_bell[0]);
}

struct role {
	const char *name;
	void (*play)(void);
	pthread_t thread;
};

/* Prints the name, the start and end of the life, and the CPU time between them. */
static void *live(void *argument)
{
	const struct role *role = argument;
	long long start_ns, cpu_ns;

	prctl(PR_SET_NAME, role->name);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	start_ns = clock_ns(CLOCK_MONOTONIC);
	role->play();
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	dprintf(STDOUT_FILENO, "%s %lld %lld %lld\n", role->name, start_ns,
		clock_ns(CLOCK_MONOTONIC), cpu_ns);
	return NULL;
}

static void start(struct role *roles)
{
	for (; roles->name; roles++)
		if (pthread_create(&roles->thread, NULL, live, roles))
			abort();
}

static void play_all(struct role *roles)
{
	start(roles);
	for (; roles->name; roles++)
		pthread_join(roles->thread, NULL);
}

static void open_pipes(void)
{
	if (pipe(there) || pipe(back) || pipe(parcels) || pipe(alarm_bell))
		abort();
}

/* Prints how long the kernel says that the cgroup was throttled, between two readings of the clock.
 */
static void tell_throttling(int cgroup)
{
	long long before_ns = clock_ns(CLOCK_MONOTONIC), throttled_ns;
	char text[1024] = "";
	const char *place;

	if (read(openat(cgroup, "cpu.stat", O_RDONLY), text, sizeof(text) - 1) < 0 ||
	    !(place = strstr(text, "\nthrottled_")))
		abort();
	throttled_ns = strtoll(strchr(place, ' '), NULL, 10) * (strstr(text, "_usec") ? 1000 : 1);
	dprintf(STDOUT_FILENO, "limited %lld %lld %lld\n", before_ns, clock_ns(CLOCK_MONOTONIC),
		throttled_ns);
}

/* A child spins in the cgroup that $LIMITED names. */
static FRAME void limited(void)
{
	const char *path = getenv("LIMITED");
	pid_t child = path ? fork() : -1;

	if (!child) {
		int cgroup = open(path, O_DIRECTORY);

		pin(0);
		prctl(PR_SET_NAME, "limited");
		if (dprintf(openat(cgroup, "cgroup.procs", O_WRONLY), "%d\n", getpid()) < 0)
			abort();
		spin(30);
		tell_throttling(cgroup);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
}

/* Two threads sleep from before the order. Then `late` wakes, and the others live their lives. */
static FRAME void mix(long number)
{
	struct role early[] = { { "late", late, 0 }, { "never", never, 0 }, { 0 } };
	struct role roles[] = { { "wanderer", wanderer, 0 }, { "consumer", consumer, 0 },
				{ "producer", producer, 0 }, { "ping", ping, 0 },
				{ "pong", pong, 0 },	     { "hog1", hog, 0 },
				{ "hog2", hog, 0 },	     { 0 } };

	rounds = number;
	open_pipes();
	start(early);
	await_order();
	play_all(roles);
	put(alarm_bell[1]);
	pthread_join(early[0].thread, NULL);
	limited();
	await_order();
}

/* For each order, so many rounds of two switches, on one CPU. */
static FRAME void rallies(long number)
{
	rounds = number;
	open_pipes();
	while (await_order())
		play_all((struct role[]){ { "ping", ping, 0 }, { "pong", pong, 0 }, { 0 } });
}

/* So many threads that never wake. */
static FRAME void pool(long number)
{
	for (long i = 0; i < number; i++) {
		struct role *roles = calloc(2, sizeof(*roles));

		if (!roles)
			abort();
		roles[0] = (struct role){ "never", never, 0 };
		start(roles);
	}
	while (await_order())
		spin(50);
}

/* A process is in its state a little before it leaves its CPU, and may be preempted there. */
static void leave_asleep(pid_t pid, long ms)
{
	char path[32], first = 'r';

	snprintf(path, sizeof(path), "/proc/%d/syscall", pid);
	while (first == 'r') {
		int fd = open(path, O_RDONLY);

		if (read(fd, &first, 1) != 1)
			abort();
		close(fd);
		usleep(1000);
	}
	usleep(ms * 1000);
}

/* A parent cannot be interrupted while its child of vfork lives; and a child is stopped. */
static FRAME void states(long number)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child) {
		leave_asleep(getppid(), number); /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(0);
	}
	child = fork();
	if (!child)
		_exit(raise(SIGSTOP));
	waitpid(child, NULL, WUNTRACED);
	leave_asleep(child, number);
	kill(child, SIGCONT);
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = { { "mix", mix },
					       { "rallies", rallies },
					       { "pool", pool },
					       { "states", states },
					       { 0 } };

	sched_getaffinity(0, sizeof(allowed), &allowed);
	return play_scene(scenes, argc, argv);
}
