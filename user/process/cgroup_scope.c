#include "process/cgroup_scope.h"

#include "base/text.h"
#include "bpf/place_wire.h"
#include "process/cgroup_mounts.h"
#include "process/runtimes.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
	MOST_CANDIDATES = 8,
	MOST_LIST_BYTES = 64 << 20,
};

/* A container, pod, job or unit, in one hierarchy. */
struct sighting {
	struct container *container;
	char *folder;
	size_t pod_length; /* of the start of `folder` that is the pod's, or 0 */
};

struct search {
	struct cgroup_mounts mounts;
	struct runtimes runtimes;
	const struct cgroup_mount *mount; /* being walked */
	bool surveyed;
	ARRAY(struct sighting) sightings;
	struct cgroup_scope found;
};

static void free_cgroups(struct cgroup_scope *scope)
{
	for (size_t i = 0; i < scope->cgroups.count; i++)
		free(scope->cgroups.items[i].folder);
	free(scope->cgroups.items);
}

/* Returns 1 if it is a cgroup, and 0 if not. */
static int add_folder(struct search *search, const char *folder, size_t length)
{
	AUTO_FREE char *copy = strndup(folder, length);
	struct scoped_cgroup cgroup = { .hierarchy = UINT32_MAX };
	struct stat status;

	if (!copy || stat(copy, &status) < 0 || !S_ISDIR(status.st_mode))
		return copy ? 0 : -ENOMEM;
	cgroup.id = status.st_ino;
	for (size_t i = 0; i < search->mounts.list.count; i++)
		if (search->mounts.list.items[i].device == status.st_dev)
			cgroup.hierarchy = search->mounts.list.items[i].hierarchy;
	if (cgroup.hierarchy == UINT32_MAX)
		return 0;
	for (size_t i = 0; i < search->found.cgroups.count; i++)
		if (search->found.cgroups.items[i].hierarchy == cgroup.hierarchy &&
		    search->found.cgroups.items[i].id == cgroup.id)
			return 1;
	if (search->found.cgroups.count == WIRE_SCOPE_CGROUPS)
		return -E2BIG;
	cgroup.folder = copy;
	if (!array_push(&search->found.cgroups, cgroup))
		return -ENOMEM;
	copy = NULL;
	return 1;
}

/* `text` is a folder, or a path as /proc/PID/cgroup gives it, which any hierarchy may have. */
static int select_cgroup(struct search *search, const char *text, struct error *error)
{
	int found = add_folder(search, text, SIZE_MAX);
	const char *path = starts_with(text, "0::") ? text + strlen("0::") : text;

	if (found)
		return MIN(found, 0);
	for (size_t i = 0; found >= 0 && i < search->mounts.list.count; i++) {
		const struct cgroup_mount *mount = &search->mounts.list.items[i];
		size_t shown = strlen(mount->root);
		char folder[PATH_MAX];

		if (starts_with(path, mount->root) &&
		    (!shown || !path[shown] || path[shown] == '/') &&
		    snprintf(folder, sizeof(folder), "%s/%s", mount->folder, path + shown) <
			    PATH_MAX)
			found = add_folder(search, folder, SIZE_MAX) ?: found;
	}
	return found ? MIN(found, 0)
		     : error_set(
			       error, -ENOENT,
			       "there is no cgroup \"%s\".\nGive a folder below /sys/fs/cgroup, or "
			       "a path as /proc/PID/cgroup shows it.",
			       text);
}

static int sight(void *context, const char *folder)
{
	struct search *search = context;
	struct container_draft draft = { 0 };
	struct container view = container_draft_view(&draft);
	struct sighting sighting = { 0 };
	char path[PATH_MAX];
	size_t length = snprintf(path, sizeof(path), "%s%s", search->mount->root,
				 folder + strlen(search->mount->folder));
	bool known = runtimes_identify(&search->runtimes, path, &draft);

	if (length >= sizeof(path) || !length || strlen(draft.cgroup) != length)
		return 0;
	if (draft.pod_length && length - draft.pod_length < strlen(folder))
		sighting.pod_length = strlen(folder) - (length - draft.pod_length);
	sighting.container = container_copy(&view);
	sighting.folder = strdup(folder);
	if (sighting.container && sighting.folder && array_push(&search->sightings, sighting))
		return known;
	free(sighting.container);
	free(sighting.folder);
	return -ENOMEM;
}

static int survey(struct search *search)
{
	int result = 0;

	if (search->surveyed)
		return 0;
	search->surveyed = true;
	runtimes_refresh(&search->runtimes);
	for (size_t i = 0; !result && i < search->mounts.list.count; i++) {
		search->mount = &search->mounts.list.items[i];
		result = cgroup_walk(search->mount->folder, sight, search);
	}
	return result;
}

typedef bool matcher(const struct container *container, const char *text);

static bool is_container(const struct container *container, const char *text)
{
	(void)text;
	return *container->id;
}

static bool has_pod(const struct container *container, const char *text)
{
	(void)text;
	return *container->pod || (*container->id && *container->pod_uid);
}

/* Appends to `list` the first few that match, and returns how many different ones do. */
static size_t list_matches(const struct search *search, bool pods, matcher *matches,
			   const char *text, FILE *list)
{
	struct hash_map seen = { 0 };
	size_t count;

	for (size_t i = 0; i < search->sightings.count; i++) {
		const struct container *container = search->sightings.items[i].container;
		struct container_title title =
			pods ? container_pod_title(container) : container_title(container);
		const char *id = pods ? container->pod_uid : container->id;
		const char *identity = *id ? id : title.text;
		uint64_t key = hash_bytes(identity, strlen(identity), 0);

		if (!matches(container, text) || hash_map_get(&seen, key) ||
		    !hash_map_put(&seen, key, 1) || !list || seen.count > MOST_CANDIDATES)
			continue;
		fprintf(list, "\n  %-*.*s  %.60s", pods ? 36 : CONTAINER_SHORT_ID,
			pods || !cgroup_path_is_container_id(id) ? 36 : CONTAINER_SHORT_ID, id,
			title.text);
	}
	count = seen.count;
	if (list && count > MOST_CANDIDATES)
		fprintf(list, "\n  and %zu more", count - MOST_CANDIDATES);
	hash_map_clear(&seen);
	return count;
}

static int refuse(const struct search *search, bool pods, matcher *matches, const char *text,
		  struct error *error)
{
	const char *noun = pods ? "pod" : "container";
	char candidates[sizeof(error->message)] = "";
	FILE *list = fmemopen(candidates, sizeof(candidates) - 1, "w");
	size_t count = list_matches(search, pods, matches, text, list);
	size_t running =
		count ?: list_matches(search, pods, pods ? has_pod : is_container, "", list);

	cleanup_fclose(&list);
	if (count)
		return error_set(error, -ENOTUNIQ, "\"%.100s\" could be any of %zu %ss:%s", text,
				 count, noun, candidates);
	if (running)
		return error_set(error, -ENOENT, "no running %s is called \"%.100s\". These run:%s",
				 noun, text, candidates);
	return error_set(error, -ENOENT,
			 "no running %s is called \"%.100s\", and none was found.\nInside a "
			 "container, mount the host's /sys/fs/cgroup, and see --host-root.",
			 noun, text);
}

static int select_named(struct search *search, struct cgroup_selector *selector,
			struct error *error)
{
	const char *text = selector->text;
	bool pods = selector->kind == SELECT_POD;
	matcher *matches = pods ? container_is_in_pod : container_is_named;
	int result = survey(search);

	if (result)
		return result;
	selector->is_name |= pods || list_matches(search, pods, matches, text, NULL);
	if (!selector->is_name)
		matches = container_has_id_prefix;
	if (list_matches(search, pods, matches, text, NULL) != 1)
		return refuse(search, pods, matches, text, error);
	for (size_t i = 0; result >= 0 && i < search->sightings.count; i++) {
		const struct sighting *sighting = &search->sightings.items[i];

		/* The pod's own cgroup takes in the containers that start later. */
		if (matches(sighting->container, text))
			result = add_folder(search, sighting->folder,
					    pods && sighting->pod_length ? sighting->pod_length
									 : SIZE_MAX);
	}
	return MIN(result, 0);
}

static void search_clear(struct search *search)
{
	for (size_t i = 0; i < search->sightings.count; i++) {
		free(search->sightings.items[i].container);
		free(search->sightings.items[i].folder);
	}
	free(search->sightings.items);
	free_cgroups(&search->found);
	runtimes_clear(&search->runtimes);
	cgroup_mounts_clear(&search->mounts);
}

/* With `lenient`, a selector that names nothing, or several, is passed over. */
static int resolve(struct cgroup_scope *scope, bool lenient, struct error *error)
{
	struct search search = { .runtimes.host_root = scope->host_root_handle };
	int result = cgroup_mounts_read(&search.mounts);
	bool missed = false;

	*error->message = '\0';
	for (size_t i = 0; !result && i < scope->selectors.count; i++) {
		struct cgroup_selector *selector = &scope->selectors.items[i];

		result = selector->kind == SELECT_CGROUP
				 ? select_cgroup(&search, selector->text, error)
				 : select_named(&search, selector, error);
		missed |= result != 0;
		if (lenient && (result == -ENOENT || result == -ENOTUNIQ))
			result = 0;
	}
	if (result == -E2BIG) {
		error_set(error, result, "the target has over %d cgroups. Name one above them.",
			  WIRE_SCOPE_CGROUPS);
	} else if (result && !*error->message) {
		error_system(error, result, "cannot read the cgroups");
	} else if (!result) {
		free_cgroups(scope);
		scope->cgroups = search.found.cgroups;
		scope->incomplete = missed;
		search.found = (struct cgroup_scope){ 0 };
	}
	search_clear(&search);
	return result;
}

int cgroup_scope_resolve(struct cgroup_scope *scope, struct error *error)
{
	struct error cause;
	int result;

	if (scope->host_root_handle <= 0)
		scope->host_root_handle =
			scope->host_root ? open(scope->host_root, O_PATH | O_DIRECTORY | O_CLOEXEC)
					 : -1;
	if (scope->host_root && scope->host_root_handle < 0)
		return error_system(error, -errno, "cannot open %s", scope->host_root);
	result = scope->selectors.count ? resolve(scope, false, &cause) : 0;
	if (result)
		*error = cause;
	return result;
}

size_t cgroup_scope_count_live(const struct cgroup_scope *scope)
{
	size_t count = 0;

	for (size_t i = 0; i < scope->cgroups.count; i++) {
		struct stat status;

		count += stat(scope->cgroups.items[i].folder, &status) == 0
				 ? status.st_ino == scope->cgroups.items[i].id
				 : errno != ENOENT && errno != ENODEV;
	}
	return count;
}

bool cgroup_scope_renew(struct cgroup_scope *scope)
{
	struct error ignored;

	return (scope->incomplete || cgroup_scope_count_live(scope) < scope->cgroups.count) &&
	       resolve(scope, true, &ignored) == 0;
}

static int list_members(void *context, const char *folder)
{
	AUTO_CLOSE int directory = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *list = procfs_read(directory, "cgroup.procs", MOST_LIST_BYTES, NULL);
	bool threaded = !list && errno == EOPNOTSUPP;
	struct id_list *pids = context;
	struct procfs_thread thread;
	uint64_t id;

	if (threaded)
		list = procfs_read(directory, "cgroup.threads", MOST_LIST_BYTES, NULL);
	/* Those outside our PID namespace are listed as 0. */
	for (char *rest = list, *line; (line = strsep(&rest, "\n"));)
		if (text_to_number(line, 1, INT32_MAX, &id) &&
		    (!threaded || procfs_read_thread(id, &thread)) &&
		    !array_push(&pids->ids, threaded ? thread.pid : id))
			return -ENOMEM;
	return 0;
}

int cgroup_scope_list_processes(const struct cgroup_scope *scope, struct id_list *pids)
{
	int result = 0;

	for (size_t i = 0; !result && i < scope->cgroups.count; i++)
		result = cgroup_walk(scope->cgroups.items[i].folder, list_members, pids);
	return result;
}

void cgroup_scope_clear(struct cgroup_scope *scope)
{
	if (scope->host_root_handle > 0)
		close(scope->host_root_handle);
	free(scope->selectors.items);
	free_cgroups(scope);
}
