#include "process/perf_map_file.h"

#include "base/clock.h"
#include "base/common.h"
#include "process/root.h"

#include <fcntl.h>

/* Files are stamped by a clock that lags by up to a tick. */
#define TICK_NS (10 * NS_PER_MS)

static enum jit_runtime runtime_of(const struct process *process)
{
	for (size_t i = 0; i < process->space.mappings.count; i++) {
		const struct mapped_file *file = process->space.mappings.items[i].file;
		const char *name = file ? path_name(file->path) : "";

		if (strcmp(name, "libjvm.so") == 0)
			return JIT_JVM;
		if (strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
		    starts_with(name, "libnode.so"))
			return JIT_NODE;
	}
	return JIT_OTHER;
}

/* The folder in /proc belongs to root once a process has changed its user. */
static uid_t read_owner(int directory)
{
	AUTO_FREE char *status = procfs_read(directory, "status", 4096, NULL);
	char *field = status ? strstr(status, "\nUid:") : NULL;
	uid_t owner = 0;

	if (field)
		field += strlen("\nUid:");
	/* Real, effective, saved, and for files. */
	for (int i = 0; field && i < 4; i++)
		owner = strtoul(field, &field, 10);
	return owner;
}

void perf_map_file_start(struct perf_map_file *file, const struct process *process)
{
	AUTO_CLOSE int directory = procfs_open(process->pid, NULL);
	AUTO_CLOSE int root =
		directory < 0 ? -1 : openat(directory, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);

	*file = (struct perf_map_file){ .runtime = runtime_of(process),
					.folder = root < 0 ? -1 : root_find(root, "/tmp"),
					.owner = root < 0 ? 0 : read_owner(directory) };
}

void perf_map_file_stop(struct perf_map_file *file)
{
	cleanup_close(&file->folder);
	file->folder = -1;
}

/* Anyone may put a file in /tmp. It may have been made before the process gave up root. */
static bool is_owned(struct perf_map_file *file, const struct process *process, uid_t owner)
{
	if (owner && owner != file->owner && !file->refused && !process->ended) {
		AUTO_CLOSE int directory = procfs_open(process->pid, NULL);

		if (directory >= 0)
			file->owner = read_owner(directory);
	}
	file->refused = owner && owner != file->owner;
	return !file->refused;
}

static void note_stale(struct perf_map_file *file, int handle, uint64_t size)
{
	AUTO_CLOSE int fd = root_open_regular(handle);

	file->stale_size = size;
	file->stale_hash = fd < 0 ? 0 : perf_map_hash(fd, size);
}

bool perf_map_file_look(struct perf_map_file *file, const struct process *process, int *fd,
			struct perf_map_growth *growth)
{
	int64_t wall_offset_ns = process->context->wall_offset_ns;
	uint64_t since_ns = MAX(file->seen_ns, process->start_ns), written_ns;
	AUTO_CLOSE int handle = -1;
	struct stat status;
	char name[32];

	file->seen_ns = clock_read_ns(CLOCK_REALTIME) - wall_offset_ns;
	snprintf(name, sizeof(name), "perf-%u.map", process->inner_pid);
	if (file->folder >= 0)
		handle = openat(file->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status) < 0)
		return false;
	written_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	/* An earlier process with the same PID may have left its own behind. */
	if (written_ns + TICK_NS < process->start_ns + wall_offset_ns) {
		if (!file->stale_size)
			note_stale(file, take_fd(&handle), status.st_size);
		return false;
	}
	if ((status.st_ino == file->inode && (uint64_t)status.st_size == file->size &&
	     written_ns == file->written_ns) ||
	    !is_owned(file, process, status.st_uid))
		return false;
	*fd = -1;
	if (status.st_ino != file->inode && (*fd = root_open_regular(take_fd(&handle))) < 0)
		return false;
	file->inode = status.st_ino;
	file->size = status.st_size;
	file->written_ns = written_ns;
	*growth = (struct perf_map_growth){ file->size, since_ns,
					    MAX(MIN(written_ns - wall_offset_ns, file->seen_ns),
						since_ns),
					    file->stale_size, file->stale_hash };
	return true;
}
