#include "live/top_feed.h"

#include "base/clock.h"
#include "profile/reader.h"
#include "record/series.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
	KEPT_FILES = 5
};

struct feed {
	const char *folder;
	int socket;
	uint64_t files;
	bool is_open; /* the last file is a recording that has not been announced */
	char path[PATH_MAX];
	ARRAY(int) targets; /* pidfds of those given by -p that still run */
};

static void name_file(const char *folder, uint64_t file, const char *suffix, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%" PRIu64 ".db%s", folder, file, suffix);
}

static void remove_file(const char *folder, uint64_t file)
{
	static const char *const suffixes[] = { "", "-wal", "-shm" };
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		name_file(folder, file, suffixes[i], path);
		unlink(path);
	}
}

static void tell(const struct feed *feed, enum top_news_kind kind, uint64_t file, const char *text)
{
	struct top_news news = { .kind = kind, .file = file };

	snprintf(news.text, sizeof(news.text), "%s", text);
	send(feed->socket, &news, sizeof(news),
	     MSG_NOSIGNAL | (kind == TOP_NEWS_ENDED ? 0 : MSG_DONTWAIT));
}

static void say(void *context, const char *message)
{
	tell(context, TOP_NEWS_MESSAGE, 0, message);
}

static void announce(struct feed *feed)
{
	if (feed->is_open)
		tell(feed, TOP_NEWS_FILE, feed->files, "");
	feed->is_open = false;
}

static int create(void *context, int64_t start_ns, int64_t limit_ns, const char **path)
{
	struct feed *feed = context;

	(void)start_ns, (void)limit_ns;
	announce(feed);
	if (++feed->files > KEPT_FILES)
		remove_file(feed->folder, feed->files - KEPT_FILES);
	name_file(feed->folder, feed->files, "", feed->path);
	*path = feed->path;
	return mknod(feed->path, S_IFREG | 0600, 0) < 0 ? -errno : 0;
}

static void settle(void *context, bool usable)
{
	struct feed *feed = context;

	feed->is_open = usable;
	if (!usable)
		remove_file(feed->folder, feed->files);
}

static void committed(void *context, const struct series_news *news)
{
	(void)context, (void)news;
}

static int open_targets(struct feed *feed, const struct id_list *pids, struct error *error)
{
	if (!array_reserve(&feed->targets, pids->ids.count))
		return error_no_memory(error);
	for (size_t i = 0; i < pids->ids.count; i++) {
		int fd = (int)syscall(SYS_pidfd_open, pids->ids.items[i], 0);

		if (fd < 0)
			return error_system(error, -errno, "cannot watch PID %u",
					    pids->ids.items[i]);
		feed->targets.items[feed->targets.count++] = fd;
	}
	return 0;
}

/* All must end, so it is enough to look at one at a time. */
static bool has_last_target_ended(struct feed *feed)
{
	struct pollfd last = { -1, POLLIN, 0 };

	if (!feed->targets.count)
		return false;
	last.fd = feed->targets.items[feed->targets.count - 1];
	if (poll(&last, 1, 0) <= 0)
		return false;
	close(last.fd);
	return !--feed->targets.count;
}

void top_feed_run(const struct recorder_options *options, const char *folder, int socket)
{
	struct feed feed = { .folder = folder, .socket = socket };
	struct series_options series = { .place = folder,
					 .span_ns = NS_PER_SECOND,
					 .file_bytes = UINT64_MAX,
					 .create = create,
					 .settle = settle,
					 .committed = committed,
					 .context = &feed };
	struct recorder_options own = *options;
	struct recorder *recorder = NULL;
	struct error error = { "" };

	own.series = &series;
	own.voice = (struct voice){ say, &feed };
	if (!open_targets(&feed, options->pids, &error) && !recorder_new(&own, &recorder, &error)) {
		tell(&feed, TOP_NEWS_READY, 0, "");
		while (recorder_step(recorder, socket) && !has_last_target_ended(&feed))
			continue;
		recorder_finish(recorder, &error);
		announce(&feed);
	}
	recorder_free(recorder);
	tell(&feed, TOP_NEWS_ENDED, 0, error.message);
	while (feed.targets.count)
		close(feed.targets.items[--feed.targets.count]);
	free(feed.targets.items);
}

bool top_feed_receive(int socket, struct top_news *news)
{
	ssize_t size = recv(socket, news, sizeof(*news), MSG_DONTWAIT);

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (size != sizeof(*news))
		*news = (struct top_news){ TOP_NEWS_ENDED, 0,
					   "the collector has crashed or was killed." };
	return true;
}

int top_feed_read(const char *folder, uint64_t file, struct profile *profile, struct error *error)
{
	char path[PATH_MAX];
	int result;

	name_file(folder, file, "", path);
	result = profile_read_part(profile, path, error);
	if (result < 0 && access(path, F_OK) < 0)
		result = -ENOENT;
	remove_file(folder, file);
	return result;
}

void top_feed_remove_folder(const char *folder)
{
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries) {
		cleanup_close(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(entries));)
		unlinkat(fd, entry->d_name, 0);
	closedir(entries);
	rmdir(folder);
}
