#include "capture/probe.h"

#include "bpf/probes.h"

#include <fcntl.h>
#include <programs.skel.h>
#include <pthread.h>
#include <semaphore.h>

struct probe {
	struct probe_site site;
	struct bpf_link *link;
};

struct attachment {
	struct capture *capture;
	uint32_t pid;
	_Atomic uint32_t tid;
	int fd;
	struct probe probes[PROBE_STACKS_BITS + 2];
	size_t count;
	pthread_t thread;
	sem_t leave;
	bool started, leaving;
	atomic_int result;
	atomic_bool done;
};

static int add_probe(struct attachment *attachment, struct binary *shim, const char *name)
{
	return probes_find(shim, PROBE_PROVIDER, name,
			   &attachment->probes[attachment->count++].site);
}

static int find_probes(struct attachment *attachment, struct binary *shim, unsigned stacks)
{
	int result = add_probe(attachment, shim, PROBE_LAUNCH);

	for (unsigned bit = 0; !result && bit < PROBE_STACKS_BITS; bit++) {
		char name[32];

		snprintf(name, sizeof(name), PROBE_STACKS "%u", bit);
		if (stacks >> bit & 1)
			result = add_probe(attachment, shim, name);
	}
	return result ? result : add_probe(attachment, shim, PROBE_BATCH);
}

static const struct bpf_program *program_for(const struct attachment *attachment, size_t index,
					     const struct programs *programs)
{
	if (index == 0)
		return programs->progs.on_launch;
	return index + 1 < attachment->count ? programs->progs.on_switch : programs->progs.on_batch;
}

static int attach(struct attachment *attachment)
{
	uint32_t tid = attachment->pid;
	/* The kernel knows the process by this thread's memory, which a dead leader has not. */
	AUTO_CLOSE int folder = procfs_open(attachment->pid, &tid);
	const struct programs *programs;
	int result = capture_probe_programs(attachment->capture, &programs);
	char path[32];

	attachment->tid = tid;
	if (result < 0)
		return result;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", attachment->fd);
	for (size_t i = 0; i < attachment->count; i++) {
		struct probe *probe = &attachment->probes[i];
		LIBBPF_OPTS(bpf_uprobe_opts, options,
			    .ref_ctr_offset = probe->site.semaphore_offset);

		probe->link = bpf_program__attach_uprobe_opts(program_for(attachment, i, programs),
							      (pid_t)tid, path, probe->site.offset,
							      &options);
		if (!probe->link)
			return -errno;
	}
	return 0;
}

static void *hold(void *argument)
{
	struct attachment *attachment = argument;

	attachment->result = attach(attachment);
	close(take_fd(&attachment->fd));
	while (!attachment->result && sem_wait(&attachment->leave) < 0)
		continue;
	while (attachment->count)
		bpf_link__destroy(attachment->probes[--attachment->count].link);
	attachment->done = true;
	return NULL;
}

int attachment_new(struct capture *capture, uint32_t pid, struct binary *shim, unsigned stacks,
		   struct attachment **attachment)
{
	struct attachment *made = calloc(1, sizeof(*made));
	int result;

	if (!made)
		return -ENOMEM;
	made->capture = capture;
	made->pid = pid;
	made->result = -EINPROGRESS;
	sem_init(&made->leave, 0, 0);
	result = find_probes(made, shim, stacks);
	if (!result && (made->fd = fcntl(shim->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		result = -errno;
	if (result)
		free(made);
	else
		*attachment = made;
	return result;
}

void attachment_start(struct attachment *attachment)
{
	int result = pthread_create(&attachment->thread, NULL, hold, attachment);

	attachment->started = !result;
	if (result)
		attachment->result = -result;
}

int attachment_result(const struct attachment *attachment)
{
	return attachment->result;
}

uint32_t attachment_thread(const struct attachment *attachment)
{
	return attachment->tid;
}

bool attachment_detach(struct attachment *attachment)
{
	if (!attachment->leaving)
		sem_post(&attachment->leave);
	attachment->leaving = true;
	return attachment->done || !attachment->started;
}

void attachment_free(struct attachment *attachment)
{
	if (!attachment)
		return;
	attachment_detach(attachment);
	if (attachment->started)
		pthread_join(attachment->thread, NULL);
	cleanup_close(&attachment->fd);
	sem_destroy(&attachment->leave);
	free(attachment);
}
