#include "cli/temporary.h"

#include "cli/database_files.h"

#include <fcntl.h>
#include <sys/stat.h>

int temporary_make(char **folder, char **path, struct error *error)
{
	const char *base = secure_getenv("TMPDIR");

	/* /tmp is often held in memory, and a recording can be large. */
	if (!base || !*base)
		base = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	if (asprintf(folder, "%s/stackfuse-XXXXXX", base) < 0) {
		*folder = *path = NULL;
		error_no_memory(error);
		return -ENOMEM;
	}
	if (!mkdtemp(*folder))
		return error_set(error, -errno,
				 "cannot make a temporary folder in %s: %s.\n"
				 "Set TMPDIR, or keep the recording with -o FILE.db.",
				 base, strerror(errno));
	if (asprintf(path, "%s/stackfuse.db", *folder) < 0)
		*path = NULL;
	if (*path && mknod(*path, S_IFREG | 0666, 0) == 0)
		return 0;
	error_system(error, -errno, "cannot make a file in %s", *folder);
	free(*path);
	*path = NULL;
	rmdir(*folder);
	return -EIO;
}

static const char *const temporary_files[] = { "stackfuse.db", "stackfuse.db-wal",
					       "stackfuse.db-shm" };

void temporary_remove(const char *folder)
{
	AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	database_files_remove(fd, temporary_files[0]);
	rmdir(folder);
}

void temporary_hand_over(const char *folder, uid_t uid, gid_t gid)
{
	AUTO_CLOSE int fd = open(folder, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	for (size_t i = 0; i < ARRAY_SIZE(temporary_files); i++)
		(void)!fchownat(fd, temporary_files[i], uid, gid, AT_SYMLINK_NOFOLLOW);
	(void)!fchown(fd, uid, gid);
}
