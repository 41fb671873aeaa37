#include "process/cgroup_path.h"

#include "base/common.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

enum {
	ID_LENGTH = 64,
	SLUID_LENGTH = 14,
};

/* What stands before an ID: in the folder's own name, or as the name of its parent. */
static const struct {
	const char *prefix, *parent, *runtime;
} layouts[] = {
	{ "docker-", "docker", RUNTIME_DOCKER },
	{ "cri-containerd-", NULL, RUNTIME_CONTAINERD },
	{ "nerdctl-", NULL, RUNTIME_CONTAINERD },
	{ "crio-", NULL, RUNTIME_CRIO },
	{ "libpod-", NULL, RUNTIME_PODMAN },
	{ "libpod-payload-", NULL, RUNTIME_PODMAN },
	{ "", NULL, "" },
};

void container_draft_set(char field[DRAFT_TEXT_SIZE], const char *text)
{
	if (!text || !*text)
		return;
	snprintf(field, DRAFT_TEXT_SIZE, "%.*s", DRAFT_TEXT_SIZE - 1, text);
	text_sanitize(field);
}

struct container container_draft_view(const struct container_draft *draft)
{
	return (struct container){ .texts = { draft->id, draft->name, draft->image, draft->runtime,
					      draft->pod, draft->namespace, draft->pod_uid,
					      draft->job, draft->unit, draft->cgroup } };
}

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

bool cgroup_path_is_container_id(const char *text)
{
	return strlen(text) == ID_LENGTH && is_made_of(text, HEX);
}

static bool read_container(const char *parent, const char *name, struct container_draft *draft)
{
	const char *colon = strchr(name, ':');
	char bare[DRAFT_TEXT_SIZE];

	/* A runtime that does not use systemd takes "slice:prefix:ID" as a folder's name. */
	snprintf(bare, sizeof(bare), "%s", colon ? colon + 1 : name);
	if (strchr(bare, ':'))
		*strchr(bare, ':') = '-';
	if (ends_with(bare, ".scope"))
		*strrchr(bare, '.') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		const char *id = bare;

		if (starts_with(bare, layouts[i].prefix))
			id += strlen(layouts[i].prefix);
		else if (!layouts[i].parent || strcmp(parent, layouts[i].parent) != 0)
			continue;
		if (!cgroup_path_is_container_id(id))
			continue;
		/* Podman's pods have IDs of the same form. */
		if (id == bare && strcmp(parent, "libpod_parent") == 0)
			return false;
		container_draft_set(draft->id, id);
		container_draft_set(draft->runtime, layouts[i].runtime);
		return true;
	}
	return false;
}

/* "podUID", or "kubepods-burstable-podUID.slice", where systemd has put _ for each dash. */
static bool read_pod(const char *parent, const char *name, struct container_draft *draft)
{
	const char *start = strstr(name, "libpod_pod_");
	size_t length;

	if (start)
		start += strlen("libpod_pod_");
	else if (strcmp(parent, "libpod_parent") == 0)
		start = name;
	else if (strstr(name, "kubepods") && (start = strstr(name, "-pod")))
		start += strlen("-pod");
	else if (starts_with(name, "pod"))
		start = name + strlen("pod");
	else
		return false;
	length = strspn(start, HEX "-_");
	if (length < 32 || (start[length] && !starts_with(start + length, ".slice")))
		return false;
	snprintf(draft->pod_uid, sizeof(draft->pod_uid), "%.*s", (int)length, start);
	for (char *dash = draft->pod_uid; (dash = strchr(dash, '_'));)
		*dash = '-';
	return true;
}

/* Slurm's latest releases name the folder by the job's SLUID in place of its number. */
static bool read_job(const char *parent, const char *name, struct container_draft *draft)
{
	bool under_scope = ends_with(parent, "slurmstepd.scope");

	if ((under_scope || starts_with(parent, "uid_")) && starts_with(name, "job_") &&
	    is_made_of(name + strlen("job_"), DIGITS))
		container_draft_set(draft->job, name + strlen("job_"));
	else if (under_scope && name[0] == 's' && strlen(name) == SLUID_LENGTH &&
		 is_made_of(name + 1, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
		container_draft_set(draft->job, name);
	return *draft->job;
}

static void read_owner(const char *name, struct container_draft *draft)
{
	if (!draft->owner && starts_with(name, "user-") && ends_with(name, ".slice"))
		draft->owner = strtoul(name + strlen("user-"), NULL, 10);
}

void cgroup_path_parse(const char *path, unsigned skipped, struct container_draft *draft)
{
	char parent[DRAFT_TEXT_SIZE] = "", name[DRAFT_TEXT_SIZE];
	size_t end = 0, kept = 0;

	memset(draft, 0, sizeof(*draft));
	while (!*draft->id && path[end += strspn(path + end, "/")]) {
		size_t length = strcspn(path + end, "/");

		snprintf(name, sizeof(name), "%.*s", (int)length, path + end);
		end += length;
		read_owner(name, draft);
		if (read_pod(parent, name, draft))
			kept = draft->pod_length = end;
		if (read_container(parent, name, draft)) {
			if (draft->pod_length == end)
				draft->pod_length = 0;
			kept = end;
			if (skipped && skipped--)
				memset(draft, 0, sizeof(*draft));
		} else if (!*draft->job && read_job(parent, name, draft)) {
			kept = end;
		} else if (!*draft->job &&
			   (ends_with(name, ".service") || ends_with(name, ".scope"))) {
			container_draft_set(draft->unit, name);
			kept = end;
		}
		memcpy(parent, name, sizeof(name));
	}
	if (*draft->id || *draft->job)
		*draft->unit = '\0';
	snprintf(draft->cgroup, sizeof(draft->cgroup), "%.*s", (int)kept, path);
}
