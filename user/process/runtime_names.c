#include "process/runtime_names.h"

#include "base/common.h"

#define FIELD(name) offsetof(struct container_draft, name)

static const struct {
	const char *key;
	size_t field;
} annotations[] = {
	/* containerd's */
	{ "io.kubernetes.cri.container-name", FIELD(name) },
	{ "io.kubernetes.cri.image-name", FIELD(image) },
	{ "io.kubernetes.cri.sandbox-name", FIELD(pod) },
	{ "io.kubernetes.cri.sandbox-namespace", FIELD(namespace) },
	{ "io.kubernetes.cri.sandbox-uid", FIELD(pod_uid) },
	{ "nerdctl/name", FIELD(name) },
	/* The kubelet's, which CRI-O and Docker keep. */
	{ "io.kubernetes.container.name", FIELD(name) },
	{ "io.kubernetes.pod.name", FIELD(pod) },
	{ "io.kubernetes.pod.namespace", FIELD(namespace) },
	{ "io.kubernetes.pod.uid", FIELD(pod_uid) },
	{ "io.kubernetes.cri-o.ImageName", FIELD(image) },
	{ "org.opencontainers.image.ref.name", FIELD(image) },
};

void runtime_names_take(struct container_draft *draft, const char *key, const char *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(annotations); i++)
		if (strcmp(key, annotations[i].key) == 0)
			container_draft_set((char *)draft + annotations[i].field, value);
}

void runtime_names_take_all(struct container_draft *draft, yajl_val object)
{
	for (size_t i = 0; i < ARRAY_SIZE(annotations); i++)
		container_draft_set((char *)draft + annotations[i].field,
				    state_text(object, annotations[i].key));
}

static yajl_val read_state(int host_root, enum state_file file, const struct container_draft *draft,
			   const char *first, const char *second)
{
	struct state_request request = { .file = file, .owner = draft->owner };

	container_draft_set(request.names[0], first);
	container_draft_set(request.names[1], second);
	return state_file_read(host_root, &request);
}

static bool read_docker(int host_root, enum state_file file, struct container_draft *draft)
{
	yajl_val state = read_state(host_root, file, draft, draft->id, NULL);
	yajl_val config = state_member(state, "Config");
	const char *name = state_text(state, "Name");
	bool found = name;

	if (found) {
		container_draft_set(draft->name, name + (name[0] == '/'));
		/* An image's own labels are among these, so they count only in a pod's cgroup. */
		if (*draft->pod_uid)
			runtime_names_take_all(draft, state_member(config, "Labels"));
		container_draft_set(draft->image, state_text(config, "Image"));
	}
	yajl_tree_free(state);
	return found;
}

/* Takes the bundle's config.json. */
static bool take_bundle(yajl_val config, struct container_draft *draft)
{
	yajl_val all = state_member(config, "annotations");
	const char *type = state_text(all, "io.kubernetes.cri.container-type");
	bool found = YAJL_IS_OBJECT(config);

	/* As CRI-O and Docker call the container that holds a pod's namespaces. */
	if (type && strcmp(type, "sandbox") == 0)
		container_draft_set(draft->name, "POD");
	runtime_names_take_all(draft, all);
	yajl_tree_free(config);
	return found;
}

/* Outside Kubernetes, containerd's namespace is the first name in the cgroup's path. */
static bool read_containerd(int host_root, enum state_file file, struct container_draft *draft)
{
	const char *first = draft->cgroup + (*draft->cgroup == '/');
	char own[DRAFT_TEXT_SIZE];
	const char *spaces[] = { own, "k8s.io", "default" };
	size_t count = cgroup_path_is_container_id(draft->id) ? ARRAY_SIZE(spaces) : 1;

	snprintf(own, sizeof(own), "%.*s", (int)strcspn(first, "/"), first);
	for (size_t i = 0; i < count; i++)
		if (take_bundle(read_state(host_root, file, draft, spaces[i], draft->id), draft))
			return true;
	return false;
}

static bool read_crio(int host_root, enum state_file file, struct container_draft *draft)
{
	return take_bundle(read_state(host_root, file, draft, draft->id, NULL), draft);
}

/* Takes the list. */
static bool take_listed(yajl_val list, struct container_draft *draft)
{
	bool found = false;

	for (size_t i = 0; !found && YAJL_IS_ARRAY(list) && i < list->u.array.len; i++) {
		yajl_val entry = list->u.array.values[i], names, metadata;

		found = strcmp(state_text(entry, "id") ?: "", draft->id) == 0;
		if (!found)
			continue;
		names = state_member(entry, "names");
		if (YAJL_IS_ARRAY(names) && names->u.array.len)
			container_draft_set(draft->name, YAJL_GET_STRING(names->u.array.values[0]));
		metadata = state_parse(state_text(entry, "metadata"));
		container_draft_set(draft->image, state_text(metadata, "image-name"));
		yajl_tree_free(metadata);
	}
	yajl_tree_free(list);
	return found;
}

/* Those run with --rm are in a list of their own. */
static bool read_podman(int host_root, enum state_file file, struct container_draft *draft)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (take_listed(read_state(host_root, file, draft, drivers[i], ""), draft) ||
		    take_listed(read_state(host_root, file, draft, drivers[i], "volatile-"), draft))
			return true;
	return false;
}

static const struct {
	const char *runtime;
	bool (*read)(int host_root, enum state_file file, struct container_draft *draft);
	enum state_file first, last;
} readers[] = {
	{ RUNTIME_DOCKER, read_docker, STATE_DOCKER, STATE_DOCKER_ROOTLESS },
	{ RUNTIME_CONTAINERD, read_containerd, STATE_CONTAINERD, STATE_CONTAINERD_MICROK8S },
	{ RUNTIME_CRIO, read_crio, STATE_CRIO, STATE_CRIO },
	{ RUNTIME_PODMAN, read_podman, STATE_PODMAN, STATE_PODMAN_ROOTLESS },
};

bool runtime_names_read(int host_root, struct container_draft *draft)
{
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		if (*draft->runtime && strcmp(draft->runtime, readers[i].runtime) != 0)
			continue;
		for (enum state_file file = readers[i].first; file <= readers[i].last; file++) {
			if (readers[i].read(host_root, file, draft)) {
				container_draft_set(draft->runtime, readers[i].runtime);
				return true;
			}
		}
	}
	return false;
}
