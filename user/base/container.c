#include "base/container.h"

#include "base/common.h"
#include "base/hash_map.h"
#include "base/text.h"

struct container *container_copy(const struct container *container)
{
	size_t size = sizeof(*container);
	struct container *copy;
	char *end;

	for (size_t i = 0; i < CONTAINER_TEXTS; i++)
		size += strlen(container->texts[i]) + 1;
	copy = malloc(size);
	if (!copy)
		return NULL;
	end = (char *)(copy + 1);
	for (size_t i = 0; i < CONTAINER_TEXTS; i++) {
		copy->texts[i] = end;
		end = stpcpy(end, container->texts[i]) + 1;
	}
	return copy;
}

uint64_t container_key(const struct container *container)
{
	const char *parts[] = { container->id, container->job, container->unit,
				container->pod_uid };
	size_t i = 0;

	while (i < ARRAY_SIZE(parts) - 1 && !*parts[i])
		i++;
	return hash_bytes(parts[i], strlen(parts[i]), i);
}

static int shown_id_length(const char *id)
{
	size_t length = strlen(id);

	return length == 64 && strspn(id, "0123456789abcdef") == length ? CONTAINER_SHORT_ID
									: (int)length;
}

struct container_title container_pod_title(const struct container *container)
{
	struct container_title title;

	if (*container->pod && *container->namespace)
		snprintf(title.text, sizeof(title.text), "%s/%s", container->namespace,
			 container->pod);
	else
		snprintf(title.text, sizeof(title.text), "%s",
			 *container->pod ? container->pod : container->pod_uid);
	text_sanitize(title.text);
	return title;
}

struct container_title container_title(const struct container *container)
{
	struct container_title title;
	char *text = title.text;
	size_t size = sizeof(title.text);

	/* Kubernetes names a container only within its pod. */
	if (*container->name && *container->namespace)
		snprintf(text, size, "%s/%s/%s", container->namespace, container->pod,
			 container->name);
	else if (*container->name)
		snprintf(text, size, "%s", container->name);
	else if (*container->id)
		snprintf(text, size, "%.*s", shown_id_length(container->id), container->id);
	else if (*container->job)
		snprintf(text, size, "job %s", container->job);
	else if (*container->unit)
		snprintf(text, size, "%s", container->unit);
	else
		return container_pod_title(container);
	text_sanitize(text);
	return title;
}

bool container_is_named(const struct container *container, const char *text)
{
	return *text && (strcmp(text, container->name) == 0 || strcmp(text, container->id) == 0 ||
			 strcmp(text, container_title(container).text) == 0);
}

bool container_has_id_prefix(const struct container *container, const char *text)
{
	return *text && starts_with(container->id, text);
}

bool container_is_in_pod(const struct container *container, const char *text)
{
	return *text &&
	       (strcmp(text, container->pod) == 0 || strcmp(text, container->pod_uid) == 0 ||
		strcmp(text, container_pod_title(container).text) == 0);
}
