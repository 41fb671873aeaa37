#include "process/root.h"

#include "base/common.h"
#include "process/procfs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool identify(int directory, const char *path, struct statx *status)
{
	return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID,
		     status) == 0;
}

static int open_root(uint32_t pid)
{
	AUTO_CLOSE int process = procfs_open(pid, NULL);

	return process < 0 ? -1 : openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int root_open_if_other(uint32_t pid, uint32_t parent_pid)
{
	AUTO_CLOSE int root = open_root(pid);
	struct statx theirs, ours;

	if (root < 0 && parent_pid)
		root = open_root(parent_pid);
	if (root < 0 || (identify(root, "", &theirs) && identify(AT_FDCWD, "/", &ours) &&
			 theirs.stx_mnt_id == ours.stx_mnt_id && theirs.stx_ino == ours.stx_ino))
		return -1;
	return take_fd(&root);
}

int root_find(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	int handle, tries = 0;

	if (root >= 0)
		how.resolve |= RESOLVE_IN_ROOT;
	/* The kernel gives up on a `..` if anything anywhere was renamed or mounted meanwhile. */
	do
		handle = (int)syscall(SYS_openat2, root < 0 ? AT_FDCWD : root, path, &how,
				      sizeof(how));
	while (handle < 0 && errno == EAGAIN && ++tries < 8);
	return handle;
}

int root_open_regular(int handle)
{
	AUTO_CLOSE int taken = handle;
	struct stat status;
	char path[32];

	/* What /proc calls regular files have no size, and reading some has effects. */
	if (taken < 0 || fstat(taken, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", taken);
	/* O_NONBLOCK, or a lease on the file would make us wait. */
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}
