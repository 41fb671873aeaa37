/* The agent forks a keeper, which does nothing but start the service again if that crashes. */
#include "agent/fleet.h"

#include "agent/fleet_service.h"
#include "agent/secret.h"
#include "base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define STOP_LIMIT_NS (2 * NS_PER_SECOND)

enum {
	FIRST_PAUSE_MS = 1000,
	LONGEST_PAUSE_MS = 60000,
};

static pid_t fork_dependent(const char *name)
{
	pid_t parent = getpid(), child = fork();

	if (child)
		return child;
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	return 0;
}

/* Tells the agent how starting went: an empty message means well. Later starts go to the log. */
static void report(const struct fleet_job *job, int ready_fd, const struct error *error)
{
	if (ready_fd >= 0) {
		if (write(ready_fd, error, sizeof(*error)) < 0)
			_exit(EXIT_FAILURE);
		close(ready_fd);
	} else if (*error->message) {
		job->voice.say(job->voice.context, error->message);
	}
}

static _Noreturn void serve(const struct fleet_job *job, pid_t agent, int stop_fd, int ready_fd)
{
	struct fleet_service *service;
	struct error error;

	if (fleet_service_new(job, agent, stop_fd, &service, &error) < 0) {
		report(job, ready_fd, &error);
		_exit(ready_fd >= 0 ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	report(job, ready_fd, &(struct error){ "" });
	fleet_service_run(service);
	fleet_service_free(service);
	_exit(EXIT_SUCCESS);
}

static _Noreturn void keep(struct fleet_job job, pid_t agent, int stop_fd, int ready_fd)
{
	struct pollfd stop = { .fd = stop_fd, .events = POLLIN };
	int locked = job.folder, status = -1;
	sigset_t signals;

	/* A signal to the whole group is for the agent, which ends us after its last commit. */
	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_DUMPABLE, 0); /* a core would hold the tokens */
	/* The agent's lock on the folder must not outlast it. */
	job.folder = openat(locked, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	close(locked);
	for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
		uint64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
		pid_t service = fork_dependent("stackfuse-fleet");

		if (service == 0)
			serve(&job, agent, stop_fd, ready_fd);
		cleanup_close(&ready_fd);
		ready_fd = -1;
		if (service > 0 && waitpid(service, &status, 0) == service && status == 0)
			_exit(EXIT_SUCCESS);
		job.voice.say(job.voice.context,
			      "the process that pushes and serves metrics ended. It starts again.");
		if (clock_read_ns(CLOCK_MONOTONIC) - start_ns > LONGEST_PAUSE_MS * NS_PER_MS)
			pause_ms = FIRST_PAUSE_MS;
		if (poll(&stop, 1, pause_ms) > 0)
			_exit(EXIT_FAILURE);
	}
}

static int start_keeper(const struct fleet_job *job, struct fleet *fleet, struct error *error)
{
	AUTO_CLOSE int answer_fd = -1;
	pid_t agent = getpid(), keeper;
	int ready[2], failure;

	fleet->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (fleet->stop_fd < 0 || pipe2(ready, O_CLOEXEC) < 0)
		return error_system(error, -errno, "cannot start pushing or serving");
	answer_fd = ready[0];
	keeper = fork_dependent("stackfuse-keep");
	if (keeper == 0)
		keep(*job, agent, fleet->stop_fd, ready[1]);
	failure = -errno;
	close(ready[1]);
	if (keeper < 0)
		return error_system(error, failure, "cannot start pushing or serving");
	fleet->keeper = keeper;
	if (TEMP_FAILURE_RETRY(read(answer_fd, error, sizeof(*error))) != sizeof(*error))
		return error_set(error, -EIO, "the process that pushes and serves did not start.");
	return *error->message ? -EIO : 0;
}

static void wipe_secrets(void)
{
	/* A proxy's URL may hold a password. */
	static const char *const proxies[] = { "http_proxy", "https_proxy", "all_proxy",
					       "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY" };

	for (int protocol = 0; protocol < PUSH_PROTOCOLS; protocol++)
		secret_wipe_variable(push_token_variable(protocol));
	for (size_t i = 0; i < ARRAY_SIZE(proxies); i++)
		secret_wipe_variable(proxies[i]);
}

int fleet_start(const struct fleet_job *job, struct fleet *fleet, struct error *error)
{
	const struct fleet_options *options = job->options;
	int result = 0;

	*fleet = (struct fleet){ .stop_fd = -1 };
	if (options->listen || options->servers[PUSH_PYROSCOPE].url ||
	    options->servers[PUSH_OTLP].url)
		result = start_keeper(job, fleet, error);
	wipe_secrets();
	if (result)
		fleet_stop(fleet);
	return result;
}

void fleet_stop(struct fleet *fleet)
{
	uint64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + STOP_LIMIT_NS;

	if (fleet->keeper)
		eventfd_write(fleet->stop_fd, 1);
	while (fleet->keeper && waitpid(fleet->keeper, NULL, WNOHANG) == 0) {
		if (clock_read_ns(CLOCK_MONOTONIC) > deadline_ns)
			kill(fleet->keeper, SIGKILL);
		poll(NULL, 0, 5);
	}
	cleanup_close(&fleet->stop_fd);
	*fleet = (struct fleet){ .stop_fd = -1 };
}
