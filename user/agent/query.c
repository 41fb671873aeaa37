#include "agent/query.h"

#include "agent/coverage.h"
#include "agent/history.h"
#include "agent/stitch.h"
#include "base/clock.h"
#include "profile/filter.h"
#include "profile/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#define DAY_NS (NS_PER_SECOND * 24 * 3600)
/* Device work is stored once it is done, and so may be in the file after the one it began in. */
#define LATE_NS (10 * NS_PER_SECOND)
/* A history that is this fresh is taken to be growing, even if the agent is between two files. */
#define LIVE_NS (5 * NS_PER_SECOND)

struct folder {
	const char *path;
	struct history_list list;
	char file[PATH_MAX + HISTORY_NAME_SIZE]; /* the path of the one in hand */
};

static int list_folder(struct folder *folder, const char *path, struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result;

	folder->path = path;
	folder->list = (struct history_list){ 0 };
	result = fd < 0 ? -errno : history_list(fd, &folder->list);
	return result ? error_system(error, result, "cannot read the folder %s", path) : 0;
}

bool query_is_history(const char *path)
{
	struct folder folder;
	struct error error;

	list_folder(&folder, path, &error);
	free(folder.list.files.items);
	return folder.list.files.count;
}

/* -ENOENT for a file that the agent has just deleted, or has yet to set up. */
static int peek(struct folder *folder, size_t index, struct profile_source *source,
		struct error *error)
{
	struct stat status;

	snprintf(folder->file, sizeof(folder->file), "%s/%s", folder->path,
		 folder->list.files.items[index].name);
	if (stat(folder->file, &status) < 0 ||
	    faccessat(AT_FDCWD, folder->file, R_OK, AT_EACCESS) < 0)
		return error_system(error, -errno, "cannot open %s", folder->file);
	if (status.st_size <= HISTORY_BARE_BYTES)
		return -ENOENT;
	return profile_peek(folder->file, source, error) == 0 ? 0
	       : access(folder->file, F_OK) < 0		      ? -ENOENT
							      : -EIO;
}

int query_reach(const char *path, struct query_span *reach, struct error *error)
{
	struct profile_source source = { 0 };
	struct folder folder;
	struct error ignored;
	int result = list_folder(&folder, path, error);
	size_t count = folder.list.files.count;

	for (size_t i = 0; i < count; i++) {
		if (peek(&folder, i, &source, &ignored) == 0) {
			reach->from_ns = MIN(reach->from_ns, source.start_ns);
			break;
		}
	}
	for (size_t i = count; i-- > 0;) {
		if (peek(&folder, i, &source, &ignored) == 0) {
			reach->to_ns = MAX(reach->to_ns, source.end_ns);
			break;
		}
	}
	free(folder.list.files.items);
	return result;
}

int query_resolve(const struct moment *from, const struct moment *to, struct query_span reach,
		  uint64_t now_ns, struct query_span *span, struct error *error)
{
	/* If the agent died last night, 03:10 is still last night's, and its absence the answer. */
	if (!reach.to_ns || reach.to_ns + DAY_NS > now_ns)
		reach.to_ns = MAX(reach.to_ns, now_ns);
	reach.from_ns = MIN(reach.from_ns, reach.to_ns);
	*span = (struct query_span){ 0, UINT64_MAX };
	if (from->kind == MOMENT_OF_DAY && reach.to_ns == now_ns)
		span->from_ns = moment_resolve(from, 0, now_ns);
	else if (from->kind)
		span->from_ns = moment_resolve(from, reach.from_ns, reach.to_ns);
	if (from->kind && to->kind == MOMENT_OF_DAY)
		span->to_ns = moment_first_from(to, span->from_ns);
	else if (to->kind)
		span->to_ns = moment_resolve(to, reach.from_ns, reach.to_ns);
	if (span->from_ns >= span->to_ns)
		return error_set(error, -EINVAL, "--from must come before --to.");
	if (span->from_ns > MAX(reach.to_ns, now_ns))
		return error_set(error, -EINVAL, "--from is in the future.");
	return 0;
}

/* An agent that is held up ends a file late, but always before it begins the next. */
static bool may_hold(const struct history_list *list, size_t index, struct query_span span)
{
	const struct history_file *file = &list->files.items[index];

	if ((uint64_t)file->start_ns - MIN((uint64_t)file->start_ns, LATE_NS) >= span.to_ns)
		return false;
	return index + 1 == list->files.count ||
	       (uint64_t)MAX(file->limit_ns, file[1].start_ns) + NS_PER_SECOND > span.from_ns;
}

struct reading {
	struct profile *profile;
	struct query_span span;
	size_t first_source;
	bool damaged;
	uint64_t live_end_ns; /* of the newest file that was read */
};

static int read_file(struct reading *reading, struct folder *folder, size_t index,
		     struct error *error)
{
	struct profile *profile = reading->profile;
	size_t processes = profile->processes.count, notes = profile->notes.count;
	struct profile_source source = { 0 };
	int result = peek(folder, index, &source, error);

	if (!result && (source.end_ns < reading->span.from_ns ||
			source.start_ns - MIN(source.start_ns, LATE_NS) >= reading->span.to_ns))
		return 0;
	result = result ?: profile_read_part(profile, folder->file, error);
	if (result == -EIO) {
		reading->damaged = true;
		return coverage_note(profile, "%s is damaged, and was left out.",
				     path_name(folder->file))
			       ? 0
			       : error_no_memory(error);
	}
	if (result)
		return result == -ENOENT ? 0 : result;
	if (source.start_ns >= reading->span.to_ns)
		profile_drop_notes(profile, notes);
	reading->live_end_ns = profile->sources.items[profile->sources.count - 1].end_ns;
	if (profile->sources.count > reading->first_source + 1 &&
	    !stitch_sources(profile, processes))
		return error_no_memory(error);
	return 0;
}

int query_read(struct profile *profile, const char *path, struct query_span span, uint64_t now_ns,
	       struct error *error)
{
	struct reading reading = { .profile = profile,
				   .span = span,
				   .first_source = profile->sources.count };
	struct folder folder;
	int result = list_folder(&folder, path, error);

	for (size_t i = 0; !result && i < folder.list.files.count; i++)
		if (may_hold(&folder.list, i, span))
			result = read_file(&reading, &folder, i, error);
	free(folder.list.files.items);
	if (result)
		return result;
	profile->is_history = true;
	profile->from_ns = span.from_ns;
	profile->to_ns = span.to_ns;
	if (span.from_ns || span.to_ns != UINT64_MAX)
		span.to_ns = MIN(span.to_ns, now_ns);
	if (reading.live_end_ns + LIVE_NS > now_ns)
		span.to_ns = MIN(span.to_ns, reading.live_end_ns);
	if (!coverage_show(profile, reading.first_source, span) || !stitch_tasks(profile))
		return error_no_memory(error);
	if (reading.damaged) {
		profile->sources.items[reading.first_source].damaged = true;
		profile->sources.items[reading.first_source].complete = false;
	}
	return 0;
}

int query_narrow(struct profile *profile, struct error *error)
{
	int result;

	if (!profile->is_history || (!profile->from_ns && profile->to_ns == UINT64_MAX))
		return 0;
	result = filter_apply(&(struct filter){ .from = { MOMENT_WALL, profile->from_ns } }, false,
			      profile, error);
	profile->removed_samples = profile->removed_wait_ns = profile->removed_gpu_ns = 0;
	for (size_t id = 0; id < profile->metrics.count; id++) {
		profile->metrics.items[id].total -= profile->metrics.items[id].removed;
		profile->metrics.items[id].removed = 0;
	}
	return result;
}
