#include "agent/fleet_service.h"

#include "agent/metrics.h"

#include <linux/capability.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
	UPDATE_PERIOD_MS = 4000
};

struct fleet_service {
	int stop_fd;
	struct pusher *pushers[PUSH_PROTOCOLS];
	pthread_t threads[PUSH_PROTOCOLS];
	size_t thread_count;
	struct metrics *metrics;
	struct http_server *server;
};

/* It keeps only the right to reach the history and the tokens in other users' folders. */
static int drop_capabilities(struct error *error)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[2] = { 0 }, kept[2] = { 0 };

	if (syscall(SYS_capget, &header, held) == 0)
		kept[0].effective = kept[0].permitted =
			held[0].permitted & CAP_TO_MASK(CAP_DAC_READ_SEARCH)
				?: held[0].permitted & CAP_TO_MASK(CAP_DAC_OVERRIDE);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, kept))
		return error_system(error, -errno, "cannot give up privileges before serving");
	return 0;
}

static int open_parts(struct fleet_service *service, const struct fleet_job *job, pid_t agent,
		      struct error *error)
{
	struct metrics_sources sources = { .folder = job->folder,
					   .most_series = job->options->most_series,
					   .agent_pid = agent,
					   .targets = job->targets,
					   .agent = job->agent,
					   .worker = job->worker };
	int result;

	for (int protocol = 0; protocol < PUSH_PROTOCOLS; protocol++) {
		const struct pusher_job push = { job->options, protocol, job->folder,
						 service->stop_fd, job->voice };

		if (!job->options->servers[protocol].url)
			continue;
		if ((result = pusher_new(&push, &service->pushers[protocol], error)))
			return result;
		sources.pushes[protocol] = pusher_status(service->pushers[protocol]);
	}
	if (!job->options->listen)
		return 0;
	if (!(service->metrics = metrics_new(&sources)))
		return error_no_memory(error);
	return http_server_new(job->options->listen, &service->server, error);
}

static void *run_pusher(void *pusher)
{
	pusher_run(pusher);
	return NULL;
}

static int start_threads(struct fleet_service *service, struct voice voice, struct error *error)
{
	char message[1200];
	int result;

	for (int protocol = 0; protocol < PUSH_PROTOCOLS; protocol++) {
		if (!service->pushers[protocol])
			continue;
		result = pthread_create(&service->threads[service->thread_count], NULL, run_pusher,
					service->pushers[protocol]);
		if (result)
			return error_system(error, -result, "cannot start a thread");
		service->thread_count++;
	}
	if (!service->server)
		return 0;
	if ((result = http_server_start(service->server, metrics_serve, service->metrics, error)))
		return result;
	snprintf(message, sizeof(message), "serving /metrics and /healthz on http://%s",
		 http_server_address(service->server));
	voice.say(voice.context, message);
	return 0;
}

int fleet_service_new(const struct fleet_job *job, pid_t agent, int stop_fd,
		      struct fleet_service **made, struct error *error)
{
	struct fleet_service *service = calloc(1, sizeof(*service));
	int result;

	if (!service)
		return error_no_memory(error);
	mallopt(M_ARENA_MAX, 1); /* what one thread frees then serves the others */
	service->stop_fd = stop_fd;
	result = open_parts(service, job, agent, error) ?: drop_capabilities(error);
	result = result ?: start_threads(service, job->voice, error);
	/* Threads that did start cannot be called back, and end with the process. */
	if (result && !service->thread_count)
		fleet_service_free(service);
	*made = result ? NULL : service;
	return result;
}

void fleet_service_run(struct fleet_service *service)
{
	struct pollfd stop = { .fd = service->stop_fd, .events = POLLIN };

	while (poll(&stop, 1, service->metrics ? UPDATE_PERIOD_MS : -1) <= 0)
		if (service->metrics)
			metrics_update(service->metrics);
	while (service->thread_count)
		pthread_join(service->threads[--service->thread_count], NULL);
}

void fleet_service_free(struct fleet_service *service)
{
	if (!service)
		return;
	http_server_free(service->server);
	metrics_free(service->metrics);
	for (int protocol = 0; protocol < PUSH_PROTOCOLS; protocol++)
		pusher_free(service->pushers[protocol]);
	free(service);
}
