#include "cli/database_files.h"

#include "base/common.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
	LOCK_WAIT_MS = 2000,
	/* SQLite locks the 512 bytes from 1 << 30 on. */
	CLAIMED_BYTE = (1 << 30) + 4096,
};

struct database_name database_name_with(const char *name, const char *suffix)
{
	struct database_name result;

	snprintf(result.text, sizeof(result.text), "%s%s", name, suffix);
	return result;
}

static void remove_logs(int folder, const char *name)
{
	unlinkat(folder, database_name_with(name, "-wal").text, 0);
	unlinkat(folder, database_name_with(name, "-shm").text, 0);
	unlinkat(folder, database_name_with(name, "-journal").text, 0);
}

/* A log left behind would be taken for that of the next database with the same name. */
int database_files_move(int folder, const char *from, const char *to)
{
	int result = renameat(folder, from, folder, to) < 0 ? -errno : 0;

	if (!result) {
		remove_logs(folder, to);
		renameat(folder, database_name_with(from, "-wal").text, folder,
			 database_name_with(to, "-wal").text);
	}
	if (!result || result == -ENOENT)
		remove_logs(folder, from);
	return result;
}

void database_files_remove(int folder, const char *name)
{
	unlinkat(folder, name, 0);
	remove_logs(folder, name);
}

void database_files_claim(int fd)
{
	fcntl(fd, F_OFD_SETLK,
	      &(struct flock){ .l_type = F_WRLCK, .l_start = CLAIMED_BYTE, .l_len = 1 });
}

static bool is_locked(int folder, const char *name, off_t start)
{
	AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	struct flock lock = { .l_type = F_WRLCK, .l_start = start };

	return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool database_files_are_in_use(int folder, const char *name)
{
	/* A connection holds a lock on the log's index for as long as it is open. */
	return is_locked(folder, name, CLAIMED_BYTE) ||
	       (faccessat(folder, name, F_OK, AT_EACCESS) == 0 &&
		is_locked(folder, database_name_with(name, "-shm").text, 0));
}

int database_files_lock_folder(int folder)
{
	AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	for (int waited_ms = 0; waited_ms < LOCK_WAIT_MS; waited_ms++) {
		if (flock(fd, LOCK_EX | LOCK_NB) == 0)
			return take_fd(&fd);
		if (errno != EWOULDBLOCK)
			break;
		usleep(1000);
	}
	return -1;
}
