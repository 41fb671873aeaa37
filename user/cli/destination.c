#include "cli/destination.h"

#include "base/text.h"
#include "cli/database_files.h"

#include <fcntl.h>
#include <sys/random.h>

enum {
	LINK_LIMIT = 40,
	READER_WAIT_MS = 10000,
	HIDDEN_NAME_SIZE = 32,
};

struct destination {
	char *path; /* as it was given */
	uid_t uid;
	gid_t gid;
	int stream; /* a descriptor to write to, or -1 */
	int folder;
	char name[NAME_MAX + 1], draft[HIDDEN_NAME_SIZE];
	struct stat status; /* of what is there; zero if nothing is */
	bool retired;
	char older[HIDDEN_NAME_SIZE]; /* the former ".old", while that may have to be put back */
	int recording;		      /* the file that the recorder writes, or -1 */
};

static int fail(const struct destination *destination, int code, struct error *error)
{
	if (code == -ENOSPC)
		return error_set(error, code,
				 "cannot write %s: the disk is full.\n"
				 "Free some space, or choose another place with -o.",
				 destination_name(destination));
	return error_system(error, code, "cannot write %s", destination_name(destination));
}

/* Opening these by name would start a redirected file again from its beginning. */
static int descriptor_named(const char *path)
{
	uint64_t number;

	if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
		return STDOUT_FILENO;
	if (strcmp(path, "/dev/stderr") == 0)
		return STDERR_FILENO;
	if ((starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/fd/")) &&
	    text_to_number(path_name(path), 0, INT_MAX, &number))
		return number;
	return -1;
}

/* Moves to the folder that holds `path`, which is relative to the current one. */
static int enter(struct destination *destination, const char *path)
{
	const char *name = path_name(path);
	AUTO_FREE char *folder = name == path ? strdup(".") : strndup(path, name - path);
	AUTO_CLOSE int previous = take_fd(&destination->folder);

	if (!folder)
		return -ENOMEM;
	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	destination->folder = openat(previous < 0 ? AT_FDCWD : previous, folder,
				     O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (destination->folder < 0)
		return -errno;
	snprintf(destination->name, sizeof(destination->name), "%s", *name ? name : ".");
	if (fstatat(destination->folder, destination->name, &destination->status,
		    AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	destination->status = (struct stat){ 0 };
	return errno == ENOENT ? 0 : -errno;
}

static bool is_trusted(const struct destination *destination)
{
	uid_t owner = destination->status.st_uid;

	return owner == 0 || owner == geteuid() || owner == destination->uid;
}

static int resolve(struct destination *destination, struct error *error)
{
	int result = enter(destination, destination->path);

	for (int links = 0; !result && S_ISLNK(destination->status.st_mode); links++) {
		char target[PATH_MAX] = "";

		if (!is_trusted(destination))
			return error_set(error, -EPERM,
					 "cannot write %s: it is another user's symbolic link.\n"
					 "Remove it, or choose another name with -o.",
					 destination->path);
		if (links == LINK_LIMIT)
			result = -ELOOP;
		else if (readlinkat(destination->folder, destination->name, target, PATH_MAX - 1) <
			 0)
			result = -errno;
		else
			result = enter(destination, target);
	}
	if (result == -ENOENT)
		return error_set(error, result, "cannot write %s: its folder does not exist.",
				 destination->path);
	return result ? fail(destination, result, error) : 0;
}

static void choose_hidden_name(char name[HIDDEN_NAME_SIZE])
{
	uint64_t random = getpid();

	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random ^= (uintptr_t)name << 16;
	snprintf(name, HIDDEN_NAME_SIZE, ".stackfuse-%016lx", random);
}

static int open_draft(struct destination *destination)
{
	int fd;

	choose_hidden_name(destination->draft);
	fd = openat(destination->folder, destination->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
		    destination->status.st_mode ? destination->status.st_mode & 0666 : 0666);
	if (fd < 0) {
		*destination->draft = '\0';
		return -errno;
	}
	/* Where owners cannot be changed, as on FAT or NFS, the file is still worth having. */
	(void)!fchown(fd, destination->uid, destination->gid);
	return fd;
}

static void remove_hidden(const struct destination *destination, char *name)
{
	if (*name)
		database_files_remove(destination->folder, name);
	*name = '\0';
}

static int check_place(struct destination *destination)
{
	mode_t mode = destination->status.st_mode;
	AUTO_CLOSE int fd = -1;
	int result;

	if (S_ISDIR(mode))
		return -EISDIR;
	if (S_ISBLK(mode) || S_ISSOCK(mode))
		return -ENOTSUP;
	if (mode && faccessat(destination->folder, destination->name, W_OK, AT_EACCESS) < 0)
		return -errno;
	if (S_ISFIFO(mode))
		return is_trusted(destination) ? 0 : -EPERM;
	if (S_ISCHR(mode)) {
		destination->stream = openat(destination->folder, destination->name,
					     O_WRONLY | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
		return destination->stream < 0 ? -errno : 0;
	}
	fd = open_draft(destination);
	result = fd < 0 ? fd : write(fd, "", 1) < 0 ? -errno : 0;
	remove_hidden(destination, destination->draft);
	return result;
}

static int check(struct destination *destination, struct error *error)
{
	int given = descriptor_named(destination->path), result;

	if (given >= 0) {
		destination->stream = fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (destination->stream < 0 || (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY)
			return fail(destination, -EBADF, error);
		return 0;
	}
	result = resolve(destination, error);
	if (result)
		return result;
	result = check_place(destination);
	return result ? fail(destination, result, error) : 0;
}

int destination_new(const char *path, uid_t uid, gid_t gid, struct destination **result,
		    struct error *error)
{
	struct destination *destination = malloc(sizeof(*destination));
	int failure;

	if (!destination)
		return error_no_memory(error);
	*destination = (struct destination){ .path = strdup(path),
					     .uid = uid,
					     .gid = gid,
					     .stream = -1,
					     .folder = -1,
					     .recording = -1 };
	failure = destination->path ? check(destination, error) : error_no_memory(error);
	if (failure) {
		destination_free(destination);
		/* The caller takes EINVAL for wrong usage. */
		return failure == -EINVAL ? -EIO : failure;
	}
	*result = destination;
	return 0;
}

void destination_free(struct destination *destination)
{
	if (!destination)
		return;
	remove_hidden(destination, destination->draft);
	destination_confirm(destination);
	cleanup_close(&destination->recording);
	cleanup_close(&destination->stream);
	cleanup_close(&destination->folder);
	free(destination->path);
	free(destination);
}

const char *destination_name(const struct destination *destination)
{
	return strcmp(destination->path, "-") == 0 ? "standard output" : destination->path;
}

bool destination_is_file(const struct destination *destination)
{
	return destination->stream < 0 && !S_ISFIFO(destination->status.st_mode);
}

bool destination_is_terminal(const struct destination *destination)
{
	return isatty(destination->stream);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool destination_equals(const struct destination *a, const struct destination *b)
{
	struct stat first, second;

	return destination_is_file(a) && destination_is_file(b) && strcmp(a->name, b->name) == 0 &&
	       fstat(a->folder, &first) == 0 && fstat(b->folder, &second) == 0 &&
	       is_same_file(&first, &second);
}

bool destination_holds(const struct destination *destination, const struct stat *file)
{
	return S_ISREG(destination->status.st_mode) && is_same_file(&destination->status, file);
}

bool destination_holds_as_old(const struct destination *destination, const struct stat *file)
{
	struct stat old;

	return destination->status.st_size &&
	       fstatat(destination->folder, database_name_with(destination->name, ".old").text,
		       &old, 0) == 0 &&
	       is_same_file(&old, file);
}

/* A plain open would wait for a reader for ever, and `record` blocks the signals that end it. */
static int open_pipe(const struct destination *destination)
{
	for (int waited_ms = 0; waited_ms < READER_WAIT_MS; waited_ms += 10) {
		AUTO_CLOSE int fd = openat(destination->folder, destination->name,
					   O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;

		if (fd < 0 && errno != ENXIO)
			return -errno;
		if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode)))
			return -ESTALE;
		if (fd >= 0)
			return fcntl(fd, F_SETFL, 0) < 0 ? -errno : take_fd(&fd);
		usleep(10000);
	}
	return -ENXIO;
}

int destination_open(struct destination *destination, FILE **out, struct error *error)
{
	AUTO_CLOSE int fd = -1;

	if (destination_is_file(destination))
		fd = open_draft(destination);
	else if (destination->stream < 0)
		fd = open_pipe(destination);
	else if ((fd = fcntl(destination->stream, F_DUPFD_CLOEXEC, 0)) < 0)
		fd = -errno;
	if (fd == -ENXIO)
		return error_set(error, fd, "cannot write %s: nothing is reading from that pipe.",
				 destination->path);
	if (fd < 0)
		return fail(destination, fd, error);
	*out = fdopen(fd, "w");
	if (!*out)
		return error_no_memory(error);
	take_fd(&fd);
	return 0;
}

int destination_close(struct destination *destination, FILE *out, struct error *error)
{
	int cause = fflush(out) != 0 || ferror(out) ? errno ?: EIO : 0;

	if (fclose(out) != 0 && !cause)
		cause = errno;
	/* A reader such as `head` has all that it wants. */
	return cause && cause != EPIPE ? fail(destination, -cause, error) : 0;
}

int destination_commit(struct destination *destination, struct error *error)
{
	if (*destination->draft && renameat(destination->folder, destination->draft,
					    destination->folder, destination->name) < 0)
		return fail(destination, -errno, error);
	*destination->draft = '\0';
	return 0;
}

char *destination_path(const struct destination *destination)
{
	const char *name = *destination->draft ? destination->draft : destination->name;
	char folder[PATH_MAX], *path;

	snprintf(folder, sizeof(folder), "/proc/self/fd/%d", destination->folder);
	/* Without /proc, the folder is found again by the name that was given. */
	if (access(folder, F_OK) < 0)
		snprintf(folder, sizeof(folder), "%.*s.",
			 (int)(path_name(destination->path) - destination->path),
			 destination->path);
	return asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path;
}

int destination_check_idle(const struct destination *destination, struct error *error)
{
	if (strlen(destination->name) + DATABASE_LONGEST_SUFFIX > NAME_MAX)
		return fail(destination, -ENAMETOOLONG, error);
	if (!database_files_are_in_use(destination->folder, destination->name))
		return 0;
	return error_set(error, -EBUSY,
			 "cannot write %s: another process is still using that recording.\n"
			 "Choose another name with -o; %%p in it stands for the recorder's PID.",
			 destination->path);
}

static int retire(struct destination *destination, struct error *error)
{
	struct database_name old = database_name_with(destination->name, ".old");
	struct stat status;
	int result;

	/* An empty file, such as mktemp makes, holds nothing to keep. */
	if (fstatat(destination->folder, destination->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !status.st_size) {
		database_files_remove(destination->folder, destination->name);
		return 0;
	}
	choose_hidden_name(destination->older);
	database_files_move(destination->folder, old.text, destination->older);
	result = database_files_move(destination->folder, destination->name, old.text);
	destination->retired = !result;
	if (!result)
		return 0;
	database_files_move(destination->folder, destination->older, old.text);
	return error_system(error, result, "cannot keep %s as %s.old", destination->path,
			    destination->path);
}

int destination_commit_database(struct destination *destination, struct error *error)
{
	AUTO_CLOSE int lock = database_files_lock_folder(destination->folder);

	return destination_check_idle(destination, error)
		       ?: retire(destination, error) ?: destination_commit(destination, error);
}

int destination_begin_recording(struct destination *destination, struct error *error)
{
	destination->recording = open_draft(destination);
	if (destination->recording < 0)
		return fail(destination, destination->recording, error);
	database_files_claim(destination->recording);
	return destination_commit_database(destination, error);
}

int destination_displaced_recording(const struct destination *destination)
{
	struct stat ours, there;

	if (fstat(destination->recording, &ours) == 0 &&
	    fstatat(destination->folder, destination->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
	    is_same_file(&ours, &there))
		return -1;
	return destination->recording;
}

void destination_confirm(struct destination *destination)
{
	remove_hidden(destination, destination->older);
}

void destination_restore(struct destination *destination)
{
	struct database_name old = database_name_with(destination->name, ".old");

	database_files_remove(destination->folder, destination->name);
	if (destination->retired) {
		database_files_move(destination->folder, old.text, destination->name);
		database_files_move(destination->folder, destination->older, old.text);
	}
}
