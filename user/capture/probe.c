#include "capture/probe.h"

#include "bpf/probes.h"

#include <fcntl.h>
#include <programs.skel.h>
#include <pthread.h>
#include <semaphore.h>

struct probe {
	struct probe_site site;
	const struct bpf_program *program;
	struct bpf_link *link;
};

struct attachment {
	uint32_t pid;
	int fd;
	struct probe probes[PROBE_STACKS_BITS + 2];
	size_t count;
	pthread_t thread;
	sem_t leave;
	bool started, leaving;
	atomic_int result;
	atomic_bool done;
};

static int add_probe(struct attachment *attachment, struct binary *shim, const char *name,
		     const struct bpf_program *program)
{
	struct probe *probe = &attachment->probes[attachment->count++];

	probe->program = program;
	return probes_find(shim, PROBE_PROVIDER, name, &probe->site);
}

static int find_probes(struct attachment *attachment, const struct programs *programs,
		       struct binary *shim, unsigned stacks)
{
	int result = add_probe(attachment, shim, PROBE_LAUNCH, programs->progs.on_launch);

	for (unsigned bit = 0; !result && bit < PROBE_STACKS_BITS; bit++) {
		char name[32];

		snprintf(name, sizeof(name), PROBE_STACKS "%u", bit);
		if (stacks >> bit & 1)
			result = add_probe(attachment, shim, name, programs->progs.on_switch);
	}
	return result ? result : add_probe(attachment, shim, PROBE_BATCH, programs->progs.on_batch);
}

static int attach(struct attachment *attachment)
{
	uint32_t tid = attachment->pid;
	/* The kernel knows the process by this thread's memory, which a dead leader has not. */
	AUTO_CLOSE int folder = procfs_open(attachment->pid, &tid);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", attachment->fd);
	for (size_t i = 0; i < attachment->count; i++) {
		struct probe *probe = &attachment->probes[i];
		LIBBPF_OPTS(bpf_uprobe_opts, options,
			    .ref_ctr_offset = probe->site.semaphore_offset);

		probe->link = bpf_program__attach_uprobe_opts(probe->program, (pid_t)tid, path,
							      probe->site.offset, &options);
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

int attachment_new(const struct capture *capture, uint32_t pid, struct binary *shim,
		   unsigned stacks, struct attachment **attachment)
{
	struct attachment *made = calloc(1, sizeof(*made));
	int result;

	if (!made)
		return -ENOMEM;
	made->pid = pid;
	made->result = -EINPROGRESS;
	sem_init(&made->leave, 0, 0);
	result = find_probes(made, capture_programs(capture), shim, stacks);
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
