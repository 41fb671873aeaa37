#include "agent/history_access.h"

#include "agent/history.h"
#include "process/privileged.h"

#include <fcntl.h>
#include <sqlite3.h>

enum access_kind {
	ACCESS_OPEN,
	ACCESS_STAT,
	ACCESS_REMOVE
};

struct access_request {
	uint32_t kind, flags;
	char name[HISTORY_NAME_SIZE + sizeof("-journal")];
};

/* SQLite's system calls have no context. */
static int shared_folder = -1;
static char shared_path[32];

static bool is_history(const char *name)
{
	static const char *const endings[] = { "", "-wal", "-shm", "-journal" };
	struct history_file file;
	char stem[HISTORY_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (!ends_with(name, endings[i]))
			continue;
		snprintf(stem, sizeof(stem), "%.*s", (int)(strlen(name) - strlen(endings[i])),
			 name);
		if (history_parse(stem, &file) && strlen(stem) + strlen(endings[i]) == strlen(name))
			return true;
	}
	return false;
}

static int open_regular(int folder, const struct access_request *request, struct privileged_io *io)
{
	int flags = (int)request->flags & (O_ACCMODE | O_CREAT | O_EXCL);
	AUTO_CLOSE int fd =
		openat(folder, request->name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	return S_ISREG(status.st_mode) ? privileged_hand_back(io, take_fd(&fd)) : -EINVAL;
}

static int carry_out(const struct access_request *request, struct privileged_io *io)
{
	int folder = privileged_client() ? shared_folder : io->given;

	if (!PRIVILEGED_IS_TEXT(request->name))
		return -EINVAL;
	if (request->kind == ACCESS_OPEN && strcmp(request->name, ".") == 0)
		return privileged_hand_back(
			io, openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (!is_history(request->name))
		return -EACCES;
	if (request->kind == ACCESS_OPEN)
		return open_regular(folder, request, io);
	if (request->kind == ACCESS_REMOVE)
		return unlinkat(folder, request->name, 0) < 0 ? -errno : 0;
	if (io->room < sizeof(struct stat))
		return -EINVAL;
	if (fstatat(folder, request->name, io->bytes, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	io->size = sizeof(struct stat);
	return 0;
}
PRIVILEGED_OPERATION(access_operation, carry_out, struct access_request);

static int call(int folder, const char *name, struct access_request request, struct stat *status)
{
	struct privileged_io io = { .given = privileged_is_remote() ? -1 : folder,
				    .bytes = status,
				    .room = status ? sizeof(*status) : 0 };
	int result;

	if (strlen(name) >= sizeof(request.name))
		return -ENAMETOOLONG;
	memcpy(request.name, name, strlen(name));
	result = privileged_call(&access_operation, &request, &io);
	return io.fd >= 0 ? io.fd : result;
}

int history_access_open(int folder, const char *name, int flags)
{
	return call(folder, name, (struct access_request){ ACCESS_OPEN, flags, "" }, NULL);
}

int history_access_stat(int folder, const char *name, struct stat *status)
{
	return call(folder, name, (struct access_request){ .kind = ACCESS_STAT }, status);
}

int history_access_remove(int folder, const char *name)
{
	return call(folder, name, (struct access_request){ .kind = ACCESS_REMOVE }, NULL);
}

/* For a path elsewhere, a name that is refused. */
static const char *name_in(const char *path)
{
	const char *rest = starts_with(path, shared_path) ? path + strlen(shared_path) : "?";

	if (!*rest)
		return ".";
	return *rest == '/' ? rest + 1 : "";
}

static int with_errno(int result)
{
	if (result < 0)
		errno = -result;
	return MAX(result, -1);
}

static int sqlite_open(const char *path, int flags, int mode)
{
	(void)mode;
	return with_errno(history_access_open(shared_folder, name_in(path), flags));
}

static int sqlite_stat(const char *path, struct stat *status)
{
	return with_errno(history_access_stat(shared_folder, name_in(path), status));
}

static int sqlite_access(const char *path, int mode)
{
	(void)mode;
	return sqlite_stat(path, &(struct stat){ 0 });
}

static int sqlite_unlink(const char *path)
{
	return with_errno(history_access_remove(shared_folder, name_in(path)));
}

int history_access_share(int folder)
{
	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
	char seed;

	shared_folder = folder;
	snprintf(shared_path, sizeof(shared_path), "/proc/self/fd/%d", folder);
	/* It seeds itself from /dev/urandom, while that can still be opened. */
	sqlite3_randomness(sizeof(seed), &seed);
	if (!vfs || vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)sqlite_open) ||
	    vfs->xSetSystemCall(vfs, "stat", (sqlite3_syscall_ptr)sqlite_stat) ||
	    vfs->xSetSystemCall(vfs, "access", (sqlite3_syscall_ptr)sqlite_access) ||
	    vfs->xSetSystemCall(vfs, "unlink", (sqlite3_syscall_ptr)sqlite_unlink))
		return -ENOSYS;
	return 0;
}
