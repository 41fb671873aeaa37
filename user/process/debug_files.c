#include "process/debug_files.h"

#include "base/common.h"
#include "process/root.h"

#include <limits.h>
#include <stdarg.h>

#define DEBUG_FOLDER "/usr/lib/debug"

struct search {
	int root;
	bool (*take)(void *taker, int fd, const char *path);
	void *taker;
};

PRINTF_LIKE(2, 3)
static bool offer(const struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	int length, fd;

	va_start(arguments, format);
	length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	fd = length < PATH_MAX ? root_open_elf(search->root, path) : -1;
	return fd >= 0 && search->take(search->taker, fd, path);
}

static bool offer_by_id(const struct search *search, const struct debug_link *link)
{
	return strlen(link->build_id) > 2 && offer(search, DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
						   link->build_id, link->build_id + 2);
}

/* A relative path is meant from where the referrer really lies, which may be behind a link. */
static bool offer_supplement(const struct search *search, const char *folder, const char *name)
{
	const char *common = strstr(name, ".dwz/");

	if (name[0] == '/')
		return offer(search, "%s", name);
	return offer(search, "%s/%s", folder, name) ||
	       (common && offer(search, DEBUG_FOLDER "/%s", common));
}

static bool offer_by_name(const struct search *search, const struct debug_link *link)
{
	AUTO_FREE char *folder =
		strndup(link->referrer, path_name(link->referrer) - link->referrer);

	if (!folder || folder[0] != '/' || !link->name[0])
		return false;
	if (link->is_supplement)
		return offer_supplement(search, folder, link->name);
	/* Where /lib is a link to /usr/lib, a package may still use the former. */
	return offer(search, "%s%s", folder, link->name) ||
	       offer(search, "%s.debug/%s", folder, link->name) ||
	       offer(search, DEBUG_FOLDER "%s%s", folder, link->name) ||
	       (starts_with(folder, "/usr/") &&
		offer(search, DEBUG_FOLDER "%s%s", folder + strlen("/usr"), link->name));
}

void debug_files_search(void *root, const struct debug_link *link,
			bool (*take)(void *taker, int fd, const char *path), void *taker)
{
	struct search ours = { -1, take, taker }, theirs = { *(const int *)root, take, taker };

	/* Ours come first, since other containers may share the binary. A path that a container's
	 * file names is followed only inside that container. */
	if (!offer_by_id(&ours, link) && !(theirs.root >= 0 && offer_by_id(&theirs, link)))
		offer_by_name(&theirs, link);
}
