#include "agent/history.h"

#include "agent/history_access.h"
#include "base/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define PREFIX "stackfuse-"
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define SECOND ((int64_t)NS_PER_SECOND)
#define LAST_SECOND (INT64_MAX / SECOND - 60)

struct history_file history_name(uint64_t sequence, int64_t start_ns, int64_t limit_ns)
{
	time_t start = MAX(start_ns, 0) / SECOND;
	time_t limit = MAX(start + 1, (limit_ns - 1) / SECOND + 1);
	struct history_file file = { sequence, start * SECOND, limit * SECOND, "" };
	char time_text[20];
	struct tm parts;

	strftime(time_text, sizeof(time_text), TIME_FORMAT, gmtime_r(&start, &parts));
	snprintf(file.name, sizeof(file.name), PREFIX "%08" PRIu64 "-%s-%us.db", sequence,
		 time_text, (unsigned)(limit - start));
	return file;
}

bool history_parse(const char *name, struct history_file *file)
{
	struct tm parts = { 0 };
	uint64_t sequence, seconds;
	time_t start;
	char *rest;

	if (!starts_with(name, PREFIX))
		return false;
	sequence = strtoull(name + strlen(PREFIX), &rest, 10);
	rest = strptime(rest, "-" TIME_FORMAT "-", &parts);
	if (!rest)
		return false;
	seconds = strtoull(rest, NULL, 10);
	start = timegm(&parts);
	if (sequence >= UINT64_C(1) << 48 || start < 0 || start > LAST_SECOND ||
	    seconds > (uint64_t)(LAST_SECOND - start))
		return false;
	*file = history_name(sequence, start * SECOND, (start + (time_t)seconds) * SECOND);
	return strcmp(file->name, name) == 0;
}

static int by_sequence(const void *first, const void *second)
{
	const struct history_file *a = first, *b = second;

	return (a->sequence > b->sequence) - (a->sequence < b->sequence)
		       ?: strcmp(a->name, b->name);
}

static bool is_regular(int folder, const struct dirent *entry)
{
	struct stat status;

	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_REG;
	return history_access_stat(folder, entry->d_name, &status) == 0 && S_ISREG(status.st_mode);
}

int history_list(int folder, struct history_list *list)
{
	AUTO_CLOSE int fd = history_access_open(folder, ".", O_RDONLY);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	struct history_file file;
	int result = 0;

	list->files.count = 0;
	if (!entries)
		return fd < 0 ? fd : -errno;
	take_fd(&fd);
	for (const struct dirent *entry; !result && (entry = readdir(entries));)
		if (history_parse(entry->d_name, &file) && is_regular(folder, entry) &&
		    !array_push(&list->files, file))
			result = -ENOMEM;
	closedir(entries);
	if (list->files.count)
		qsort(list->files.items, list->files.count, sizeof(file), by_sequence);
	return result;
}

static int make_folders(const char *path)
{
	AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return -ENOMEM;
	for (size_t end = strlen(copy); end > 1 && copy[end - 1] == '/';)
		copy[--end] = '\0';
	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(copy, 0755);
		*slash = '/';
	}
	return mkdir(copy, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

int history_claim(const char *path, struct error *error)
{
	int result = make_folders(path);
	AUTO_CLOSE int folder = -1;

	if (result < 0)
		return error_system(error, result, "cannot make the folder %s", path);
	folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_system(error, -errno, "cannot open the folder %s", path);
	if (flock(folder, LOCK_EX | LOCK_NB) == 0)
		return take_fd(&folder);
	if (errno != EWOULDBLOCK)
		return error_system(error, -errno, "cannot lock %s", path);
	return error_set(error, -EBUSY,
			 "another agent keeps its history in %s.\n"
			 "Stop that one, or choose another folder with --dir.",
			 path);
}
