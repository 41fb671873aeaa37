#include "agent/shelf.h"

#include "agent/history_access.h"
#include "base/clock.h"
#include "profile/rotation.h"

#include <fcntl.h>
#include <sys/stat.h>

/* SQLite's files. The recording goes first, since it must never be seen without its log. */
static const char *const endings[] = { "", "-wal", "-shm" };

struct shelf_moment shelf_now(void)
{
	return (struct shelf_moment){ (int64_t)clock_read_ns(CLOCK_REALTIME),
				      clock_read_ns(CLOCK_BOOTTIME) };
}

void shelf_clear(struct shelf *shelf)
{
	free(shelf->marks.items);
}

static const char *path_of(struct shelf *shelf, const struct history_file *file, const char *ending)
{
	snprintf(shelf->path, sizeof(shelf->path), "/proc/self/fd/%d/%s%s", shelf->folder,
		 file->name, ending);
	return shelf->path;
}

/* -1 if there is no such file. */
static int64_t size_of(struct shelf *shelf, const struct history_file *file, const char *ending)
{
	struct stat status;

	if (history_access_stat(shelf->folder, path_name(path_of(shelf, file, ending)), &status) <
	    0)
		return -1;
	return status.st_size;
}

static void remove_files(struct shelf *shelf, const struct history_file *file, size_t first_ending)
{
	for (size_t i = first_ending; i < ARRAY_SIZE(endings); i++)
		history_access_remove(shelf->folder, path_name(path_of(shelf, file, endings[i])));
}

int shelf_create(struct shelf *shelf, int64_t start_ns, int64_t limit_ns)
{
	uint64_t sequence = shelf->newest.sequence;
	struct history_list list = { 0 };
	int result = history_list(shelf->folder, &list);
	AUTO_CLOSE int fd = -1;

	if (list.files.count)
		sequence = MAX(sequence, list.files.items[list.files.count - 1].sequence);
	free(list.files.items);
	if (result < 0)
		return result;
	shelf->draft = history_name(sequence + 1, start_ns, limit_ns);
	fd = history_access_open(shelf->folder, shelf->draft.name, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return fd;
	remove_files(shelf, &shelf->draft, 1);
	path_of(shelf, &shelf->draft, "");
	return 0;
}

void shelf_discard(struct shelf *shelf)
{
	remove_files(shelf, &shelf->draft, 0);
}

void shelf_keep(struct shelf *shelf, struct shelf_moment now)
{
	shelf->newest = shelf->draft;
	(void)array_push(&shelf->marks, (struct shelf_mark){ shelf->newest.sequence, now.boot_ns });
}

/* Returns what the file takes on the disk afterwards. */
static uint64_t tidy(struct shelf *shelf, const struct history_file *file)
{
	int64_t size = size_of(shelf, file, "");
	uint64_t bytes = 0;

	if (size < 0)
		return 0;
	if (size > HISTORY_BARE_BYTES && size_of(shelf, file, "-wal") < 0)
		return size;
	if (profile_tidy(path_of(shelf, file, "")) == -ENODATA)
		remove_files(shelf, file, 0);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		size = size_of(shelf, file, endings[i]);
		bytes += MAX(size, 0);
	}
	return bytes;
}

/* Returns the sequence below which this agent has itself seen every file outlive its time. */
static uint64_t find_outlived(struct shelf *shelf, struct shelf_moment now)
{
	struct shelf_mark *marks = shelf->marks.items;
	uint64_t sequence = 0;
	size_t passed = 0;

	while (passed < shelf->marks.count &&
	       now.boot_ns - marks[passed].boot_ns >= shelf->limits.retain_ns)
		sequence = marks[passed++].sequence;
	if (passed) {
		shelf->marks.count -= passed;
		memmove(marks, marks + passed, shelf->marks.count * sizeof(*marks));
	}
	return sequence;
}

void shelf_prune(struct shelf *shelf, struct shelf_moment now)
{
	/* A clock that is stepped far forward by mistake must not take the history with it. */
	int64_t steady_ns =
		shelf->started.wall_ns + (int64_t)(now.boot_ns - shelf->started.boot_ns);
	int64_t oldest_ns = MIN(now.wall_ns, steady_ns) - (int64_t)shelf->limits.retain_ns;
	uint64_t outlived = find_outlived(shelf, now);
	struct history_list list = { 0 };
	bool full = false;

	shelf->bytes = 0;
	history_list(shelf->folder, &list);
	for (size_t i = list.files.count; i-- > 0;) {
		const struct history_file *file = &list.files.items[i];
		bool expired = file->sequence < outlived || file->limit_ns < oldest_ns;
		uint64_t bytes;

		if (i + 1 == list.files.count || file->sequence == shelf->newest.sequence)
			continue;
		bytes = expired || full ? 0 : tidy(shelf, file);
		full |= shelf->bytes + bytes > shelf->limits.most_bytes;
		if (expired || full)
			remove_files(shelf, file, 0);
		else
			shelf->bytes += bytes;
	}
	free(list.files.items);
}
