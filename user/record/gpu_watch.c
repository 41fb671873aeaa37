#include "record/gpu_watch.h"

#include "base/clock.h"
#include "bpf/probes.h"
#include "capture/probe.h"
#include "process/root.h"
#include "record/shim_files.h"

#define INJECTION "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION "NVTX_INJECTION64_PATH"

/* The loader opens its layers only once every runtime has started up. */
#define LAYER_WAIT_NS (10 * NS_PER_SECOND)

enum {
	MOST_WARNINGS = 8
};

/* One back end of one process. */
struct watched {
	struct process *process;
	enum batch_backend backend;
	uint64_t layer_due_ns; /* while an OpenCL runtime has been seen, and the layer has not */
	bool has_layer;
	struct attachment *attachment; /* NULL if only the driver has been seen */
	bool has_driver;
	bool warned;   /* that the driver loads no shim */
	bool settled;  /* there is nothing more to tell the user */
	bool orphaned; /* the attachment's thread has ended */
};

struct gpu_watch {
	struct capture *capture;
	struct outbox *outbox;
	struct gpu_options options;
	bool started;
	struct hash_map processes; /* struct watched, by key_of */
	ARRAY(struct attachment *) leaving;
	bool unsettled;
	unsigned warnings;
};

struct gpu_watch *gpu_watch_new(struct capture *capture, struct outbox *outbox,
				const struct gpu_options *options)
{
	struct gpu_watch *watch = malloc(sizeof(*watch));

	if (watch)
		*watch = (struct gpu_watch){ .capture = capture,
					     .outbox = outbox,
					     .options = *options };
	return watch;
}

void gpu_watch_free(struct gpu_watch *watch)
{
	if (!watch)
		return;
	for (size_t i = 0; i < watch->leaving.count; i++)
		attachment_free(watch->leaving.items[i]);
	free(watch->leaving.items);
	hash_map_clear(&watch->processes);
	free(watch);
}

static uint64_t key_of(const struct process *process, enum batch_backend backend)
{
	return (uintptr_t)process + backend;
}

static struct watched *find(const struct gpu_watch *watch, const struct process *process,
			    enum batch_backend backend)
{
	return hash_map_get_pointer(&watch->processes, key_of(process, backend));
}

static struct watched *find_or_add(struct gpu_watch *watch, struct process *process,
				   enum batch_backend backend)
{
	struct watched *watched = find(watch, process, backend);

	watch->unsettled = true;
	if (watched)
		return watched;
	watched = calloc(1, sizeof(*watched));
	if (!watched ||
	    !hash_map_put_pointer(&watch->processes, key_of(process, backend), watched)) {
		outbox_lose(watch->outbox, LOSS_NO_MEMORY, 1);
		free(watched);
		return NULL;
	}
	watched->process = process;
	watched->backend = backend;
	return watched;
}

static void announce_thread(struct gpu_watch *watch, enum message_kind kind,
			    struct process *process, const struct wire_task *task)
{
	outbox_add_about(watch->outbox, kind, process, task, sizeof(struct task_message));
}

/* Threads that start later are announced, so between them the two cover every launch. */
static void list_threads(struct gpu_watch *watch, struct process *process)
{
	struct wire_task task = { .pid = process->pid };
	struct id_list tids = { 0 };
	struct procfs_thread thread;

	if (!procfs_read_thread(process->pid, &thread))
		return;
	if (!process->inner_pid)
		process->inner_pid = thread.inner_tid;
	memcpy(task.process_name, thread.name, WIRE_NAME_SIZE);
	procfs_list_threads(process->pid, &tids);
	for (size_t i = 0; i < tids.ids.count; i++) {
		task.tid = tids.ids.items[i];
		if (!procfs_read_thread(task.tid, &thread))
			continue;
		task.inner_tid = thread.inner_tid;
		memcpy(task.name, thread.name, WIRE_NAME_SIZE);
		announce_thread(watch, MESSAGE_THREAD, process, &task);
	}
	free(tids.ids.items);
}

static void start(struct gpu_watch *watch, const struct watched *watched)
{
	if (!watch->started || !watched->attachment)
		return;
	list_threads(watch, watched->process);
	attachment_start(watched->attachment);
}

void gpu_watch_start(struct gpu_watch *watch)
{
	watch->started = true;
	hash_map_for_each(&watch->processes, slot)
		start(watch, slot->pointer);
}

static bool may_warn(struct gpu_watch *watch)
{
	if (++watch->warnings == MOST_WARNINGS + 1)
		outbox_warn(watch->outbox,
			    "The GPU work of further processes is not recorded either.");
	return watch->warnings <= MOST_WARNINGS;
}

static void warn_unattached(struct gpu_watch *watch, const struct process *process, int code)
{
	const char *cause = strerror(-code);

	if (code == -EACCES || code == -EPERM)
		cause = "the kernel wants CAP_SYS_ADMIN for that";
	else if (code == -EINVAL)
		cause = "its probes are damaged";
	else if (code == -ENOEXEC)
		cause = "the agent wants \"stackfuse\" and \".so\" in the file's name";
	if (code != -ESRCH && may_warn(watch))
		outbox_warn(
			watch->outbox,
			"The GPU work of PID %u is not recorded: cannot attach to its shim: %s.",
			process->pid, cause);
}

static void try_shim(struct gpu_watch *watch, struct process *process, struct binary *binary)
{
	enum batch_backend backend = shim_file_backend(binary->path);
	struct watched *watched = find(watch, process, backend);
	struct attachment *attachment;
	int result;

	if (watched && watched->attachment)
		return;
	result = attachment_new(watch->capture, process->pid, binary, watch->options.stacks,
				&attachment);
	if (result < 0) {
		if (result != -ENOENT)
			warn_unattached(watch, process, result);
		return;
	}
	watched = find_or_add(watch, process, backend);
	if (!watched) {
		attachment_free(attachment);
		return;
	}
	watched->attachment = attachment;
	watched->settled = false;
	start(watch, watched);
}

static void see_driver(struct gpu_watch *watch, struct process *process)
{
	struct watched *watched = find_or_add(watch, process, BATCH_CUDA);

	if (watched && !watched->has_driver) {
		watched->has_driver = true;
		watched->settled = false;
	}
}

static void see_opencl_runtime(struct gpu_watch *watch, struct process *process)
{
	struct watched *watched = find_or_add(watch, process, BATCH_OPENCL);

	if (!watched || watched->has_layer || watched->warned || watched->layer_due_ns)
		return;
	watched->layer_due_ns =
		clock_read_ns(CLOCK_MONOTONIC) + (watch->started ? LAYER_WAIT_NS : 0);
	watched->settled = false;
}

static void see_layer(struct gpu_watch *watch, struct process *process)
{
	struct watched *watched = find_or_add(watch, process, BATCH_OPENCL);

	if (watched) {
		watched->has_layer = true;
		watched->layer_due_ns = 0;
	}
}

static void warn_of_no_layer(struct gpu_watch *watch, struct watched *watched)
{
	watched->layer_due_ns = 0;
	watched->warned = true;
	if (may_warn(watch))
		outbox_warn(
			watch->outbox,
			"PID %u uses OpenCL without the layer, so its GPU work is not recorded. "
			"Start it with " SHIM_OPENCL_VARIABLE " as `stackfuse env` prints it. It "
			"must see that file, and its libOpenCL.so must be one that loads layers, "
			"such as ocl-icd 2.3.",
			watched->process->pid);
}

void gpu_watch_see_file(struct gpu_watch *watch, struct process *process, struct mapping *mapping)
{
	const char *name = path_name(mapping->file->path);

	if (process->ended)
		return;
	if (strstr(name, "stackfuse") && shim_file_backend(name) == BATCH_OPENCL)
		see_layer(watch, process);
	if (starts_with(name, "libcuda.so"))
		see_driver(watch, process);
	else if (shim_file_is_opencl_runtime(name))
		see_opencl_runtime(watch, process);
	else if (mapping->file->binary)
		try_shim(watch, process, mapping->file->binary);
	else if (strstr(name, "stackfuse"))
		process_open(process, mapping); /* which brings us back here */
}

bool gpu_watch_is_shim_thread(const struct gpu_watch *watch, const struct process *process,
			      const struct wire_task *task)
{
	return strcmp(task->name, SHIM_THREAD_NAME) == 0 &&
	       (find(watch, process, BATCH_CUDA) || find(watch, process, BATCH_OPENCL));
}

/* Nothing announces the mappings that a fork inherits, and most children never use a GPU. */
static void find_inherited_shim(struct gpu_watch *watch, struct process *process)
{
	for (size_t i = 0; i < process->space.mappings.count; i++)
		if (process->space.mappings.items[i].file)
			gpu_watch_see_file(watch, process, &process->space.mappings.items[i]);
}

void gpu_watch_see_thread(struct gpu_watch *watch, enum message_kind kind, struct process *process,
			  const struct wire_task *task)
{
	bool attached = false, is_shim = strcmp(task->name, SHIM_THREAD_NAME) == 0;

	for (enum batch_backend backend = BATCH_CUDA; backend <= BATCH_OPENCL; backend++) {
		struct watched *watched = find(watch, process, backend);

		if (!watched || !watched->attachment)
			continue;
		attached = true;
		if (kind == MESSAGE_THREAD_EXIT &&
		    task->tid == attachment_thread(watched->attachment))
			watch->unsettled = watched->orphaned = true;
	}
	/* The end of a shim's thread ends the time for which it went unseen. */
	if (watch->started && (attached || (kind == MESSAGE_THREAD_EXIT && is_shim)))
		announce_thread(watch, kind, process, task);
	if (kind == MESSAGE_THREAD && is_shim)
		find_inherited_shim(watch, process);
}

/* Only this is a shim's start: a thread that the shim's thread creates is born with its name. */
void gpu_watch_see_rename(struct gpu_watch *watch, struct process *process,
			  const struct wire_task *task)
{
	gpu_watch_see_thread(watch, MESSAGE_THREAD, process, task);
	if (watch->started && strcmp(task->name, SHIM_THREAD_NAME) == 0)
		announce_thread(watch, MESSAGE_SHIM_START, process, task);
}

static void leave(struct gpu_watch *watch, struct watched *watched)
{
	if (watched->attachment && (attachment_detach(watched->attachment) ||
				    !array_push(&watch->leaving, watched->attachment)))
		attachment_free(watched->attachment);
	watched->attachment = NULL;
}

/* Mostly the whole process has ended too, and there is nothing to do. */
static void attach_again(struct gpu_watch *watch, struct watched *watched)
{
	AUTO_CLOSE int folder = procfs_open(watched->process->pid, NULL);

	watched->orphaned = false;
	if (folder < 0)
		return;
	leave(watch, watched);
	find_inherited_shim(watch, watched->process);
}

void gpu_watch_drop(struct gpu_watch *watch, const struct process *process)
{
	for (enum batch_backend backend = BATCH_CUDA; backend <= BATCH_OPENCL; backend++) {
		struct watched *watched = find(watch, process, backend);

		if (!watched)
			continue;
		if (watched->layer_due_ns)
			warn_of_no_layer(watch, watched);
		leave(watch, watched);
		hash_map_remove(&watch->processes, key_of(process, backend));
		free(watched);
	}
}

/* Why the driver will not load a shim, or NULL. It loads one only once CUDA is first used. */
static const char *why_no_shim(const struct watched *watched)
{
	const struct process *process = watched->process;
	size_t size = 0;
	AUTO_FREE char *environment = process_read_environment(process, &size);
	const char *path = procfs_find_variable(environment, size, INJECTION);

	if (!environment || !size)
		return NULL;
	/* Unless NVTX has loaded the shim that we see, the program has set the variable itself. */
	if (watched->attachment && !procfs_find_variable(environment, size, NVTX_INJECTION))
		return NULL;
	if (!path || !path[0])
		return INJECTION " is not set";
	if (!strstr(path_name(path), "stackfuse"))
		return INJECTION " names another tool";
	if (watched->attachment)
		return NULL;
	if (path[0] == '/' && root_lacks(process->pid, path))
		return INJECTION " names a file that it cannot see";
	return NULL;
}

static bool settle(struct gpu_watch *watch, struct watched *watched)
{
	const char *cause;

	if (watched->attachment) {
		int result = attachment_result(watched->attachment);

		if (result == -EINPROGRESS)
			return false;
		if (result < 0)
			warn_unattached(watch, watched->process, result);
	}
	if (watched->layer_due_ns) {
		if (clock_read_ns(CLOCK_MONOTONIC) < watched->layer_due_ns)
			return false;
		warn_of_no_layer(watch, watched);
	}
	cause = watched->has_driver && !watched->warned ? why_no_shim(watched) : NULL;
	watched->warned |= cause != NULL;
	if (cause && may_warn(watch))
		outbox_warn(
			watch->outbox,
			"PID %u uses CUDA without the shim, so its GPU work is not recorded: %s. "
			"Start it with " INJECTION "=%s, as `stackfuse env` prints.",
			watched->process->pid, cause, watch->options.shim_path);
	return true;
}

void gpu_watch_settle(struct gpu_watch *watch)
{
	size_t kept = 0;

	for (size_t i = 0; i < watch->leaving.count; i++) {
		if (attachment_detach(watch->leaving.items[i]))
			attachment_free(watch->leaving.items[i]);
		else
			watch->leaving.items[kept++] = watch->leaving.items[i];
	}
	watch->leaving.count = kept;
	if (!watch->unsettled)
		return;
	watch->unsettled = false;
	hash_map_for_each(&watch->processes, slot) {
		struct watched *watched = slot->pointer;

		if (watched->orphaned)
			attach_again(watch, watched);
		watched->settled = watched->settled || settle(watch, watched);
		watch->unsettled |= !watched->settled;
	}
}

bool gpu_watch_is_attached(const struct gpu_watch *watch)
{
	hash_map_for_each(&watch->processes, slot) {
		const struct watched *watched = slot->pointer;

		if (watched->attachment && attachment_result(watched->attachment) == 0)
			return true;
	}
	return false;
}
