#include "process/runtimes.h"

#include "base/array.h"
#include "base/common.h"
#include "process/runtime_names.h"

#include <dirent.h>
#include <sys/stat.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define FIRST_CGROUP_NAMESPACE 0xeffffffb /* its inode, which the kernel fixes */

struct plain_container {
	ARRAY(char *) cgroups; /* one for each hierarchy, without repeats */
	struct container *names;
	uint64_t listing; /* the last in which it was seen */
};

static void plain_free(struct plain_container *plain)
{
	for (size_t i = 0; i < plain->cgroups.count; i++)
		free(plain->cgroups.items[i]);
	free(plain->cgroups.items);
	free(plain->names);
	free(plain);
}

static void add_cgroup(struct plain_container *plain, const char *path)
{
	char *copy;

	if (!path || strlen(path) < 2)
		return;
	for (size_t i = 0; i < plain->cgroups.count; i++)
		if (strcmp(plain->cgroups.items[i], path) == 0)
			return;
	if (asprintf(&copy, "%s%s", *path == '/' ? "" : "/", path) >= 0 &&
	    !array_push(&plain->cgroups, copy))
		free(copy);
}

/* runc gives each controller's folder, and cgroup v2's under an empty key. */
static const char *without_mount(const char *controller, const char *folder)
{
	const char *rest = folder && starts_with(folder, CGROUP_MOUNT "/")
				   ? folder + strlen(CGROUP_MOUNT)
				   : NULL;

	return rest && (*controller || starts_with(rest, "/unified/")) ? strchr(rest + 1, '/')
								       : rest;
}

static void read_runc(yajl_val state, struct plain_container *plain, struct container_draft *draft)
{
	yajl_val paths = state_member(state, "cgroup_paths");
	yajl_val labels = state_member(state_member(state, "config"), "labels");

	for (size_t i = 0; YAJL_IS_OBJECT(paths) && i < paths->u.object.len; i++)
		add_cgroup(plain, without_mount(paths->u.object.keys[i],
						YAJL_GET_STRING(paths->u.object.values[i])));
	for (size_t i = 0; YAJL_IS_ARRAY(labels) && i < labels->u.array.len; i++) {
		char *value = YAJL_GET_STRING(labels->u.array.values[i]),
		     *key = strsep(&value, "=");

		if (value)
			runtime_names_take(draft, key, value);
	}
}

/* NULL until its state has been written. */
static struct plain_container *read_plain(int host_root, bool is_runc, const char *id)
{
	struct state_request request = { .file = is_runc ? STATE_RUNC : STATE_CRUN };
	struct plain_container *plain = calloc(1, sizeof(*plain));
	struct container_draft draft = { 0 };
	struct container names;
	yajl_val state;

	if (!plain)
		return NULL;
	container_draft_set(request.names[0], id);
	container_draft_set(draft.id, id);
	container_draft_set(draft.name, id);
	container_draft_set(draft.runtime, is_runc ? "runc" : "crun");
	state = state_file_read(host_root, &request);
	if (is_runc) {
		read_runc(state, plain, &draft);
	} else {
		add_cgroup(plain, state_text(state, "cgroup-path"));
		yajl_tree_free(state);
		request.file = STATE_CRUN_CONFIG;
		state = state_file_read(host_root, &request);
		runtime_names_take_all(&draft, state_member(state, "annotations"));
	}
	yajl_tree_free(state);
	names = container_draft_view(&draft);
	if (plain->cgroups.count && (plain->names = container_copy(&names)))
		return plain;
	plain_free(plain);
	return NULL;
}

static void list_plain(struct runtimes *runtimes, enum state_file folder)
{
	int fd = state_file_open(runtimes->host_root, &(struct state_request){ .file = folder });
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing) {
		cleanup_close(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *id = entry->d_name;
		uint64_t key = hash_bytes(id, strlen(id), hash_mix(entry->d_ino, folder));
		struct plain_container *plain = hash_map_get_pointer(&runtimes->plain, key);

		/* Podman and CRI-O keep theirs here too, and those are found by their paths. */
		if (*id == '.' || cgroup_path_is_container_id(id))
			continue;
		if (!plain &&
		    (plain = read_plain(runtimes->host_root, folder == STATE_RUNC_FOLDER, id)) &&
		    !hash_map_put_pointer(&runtimes->plain, key, plain))
			plain_free(plain);
		else if (plain)
			plain->listing = runtimes->listing;
	}
	closedir(listing);
}

void runtimes_refresh(struct runtimes *runtimes)
{
	ARRAY(uint64_t) gone = { 0 };

	runtimes->listing++;
	list_plain(runtimes, STATE_RUNC_FOLDER);
	list_plain(runtimes, STATE_CRUN_FOLDER);
	hash_map_for_each(&runtimes->plain, slot)
		if (((struct plain_container *)slot->pointer)->listing != runtimes->listing &&
		    !array_push(&gone, slot->key))
			break;
	for (size_t i = 0; i < gone.count; i++) {
		plain_free(hash_map_get_pointer(&runtimes->plain, gone.items[i]));
		hash_map_remove(&runtimes->plain, gone.items[i]);
	}
	free(gone.items);
}

/* The length of `path` up to the end of `cgroup`, or 0 if it does not lead through that. */
static size_t find_cgroup(const char *path, const char *cgroup)
{
	const char *start = strstr(path, cgroup), *end = start ? start + strlen(cgroup) : NULL;
	struct stat namespace;

	if (!start || (*end && *end != '/'))
		return 0;
	/* A runtime that shares our cgroup namespace does not see how the path begins. */
	if (start != path && (stat("/proc/self/ns/cgroup", &namespace) < 0 ||
			      namespace.st_ino == FIRST_CGROUP_NAMESPACE))
		return 0;
	return end - path;
}

static bool identify_plain(const struct runtimes *runtimes, const char *path,
			   struct container_draft *draft)
{
	const struct container *names = NULL;
	size_t shortest = SIZE_MAX;

	hash_map_for_each(&runtimes->plain, slot) {
		const struct plain_container *plain = slot->pointer;

		for (size_t i = 0; i < plain->cgroups.count; i++) {
			size_t length = find_cgroup(path, plain->cgroups.items[i]);

			if (length && length < shortest) {
				shortest = length;
				names = plain->names;
			}
		}
	}
	if (!names)
		return false;
	container_draft_set(draft->id, names->id);
	container_draft_set(draft->name, names->name);
	container_draft_set(draft->image, names->image);
	container_draft_set(draft->runtime, names->runtime);
	container_draft_set(draft->pod, names->pod);
	container_draft_set(draft->namespace, names->namespace);
	container_draft_set(draft->pod_uid, names->pod_uid);
	*draft->unit = '\0';
	snprintf(draft->cgroup, sizeof(draft->cgroup), "%.*s", (int)shortest, path);
	return true;
}

/* `ctr` lets its user choose the ID, and makes the cgroup /NAMESPACE/ID. */
static bool identify_ctr(const struct runtimes *runtimes, const char *path,
			 struct container_draft *draft)
{
	const char *slash = *path ? strchr(path + 1, '/') : NULL;
	struct container_draft guess = { .runtime = RUNTIME_CONTAINERD };
	int length = slash ? (int)strcspn(slash + 1, "/") : 0;

	if (!length || *draft->unit || *draft->job || *draft->pod_uid)
		return false;
	snprintf(guess.id, sizeof(guess.id), "%.*s", length, slash + 1);
	snprintf(guess.cgroup, sizeof(guess.cgroup), "%.*s", (int)(slash + 1 - path) + length,
		 path);
	container_draft_set(guess.name, guess.id);
	if (!runtime_names_read(runtimes->host_root, &guess))
		return false;
	*draft = guess;
	return true;
}

bool runtimes_identify(struct runtimes *runtimes, const char *path, struct container_draft *draft)
{
	unsigned nested = 0;

	for (;; nested++) {
		cgroup_path_parse(path, nested, draft);
		if (!*draft->id)
			break;
		if (runtime_names_read(runtimes->host_root, draft))
			return true;
	}
	cgroup_path_parse(path, nested ? nested - 1 : 0, draft);
	return identify_plain(runtimes, path, draft) ||
	       (!nested && identify_ctr(runtimes, path, draft));
}

void runtimes_clear(struct runtimes *runtimes)
{
	hash_map_for_each(&runtimes->plain, slot)
		plain_free(slot->pointer);
	hash_map_clear(&runtimes->plain);
}
