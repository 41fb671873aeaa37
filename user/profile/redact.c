#include "profile/redact.h"

#include "base/common.h"
#include "profile/schema.h"

#include <ctype.h>

/* Traces are also taken on Windows. */
static const char *last_part(const char *path)
{
	const char *name = path_name(path), *backslash = strrchr(name, '\\');

	return backslash ? backslash + 1 : name;
}

const char *redact_file_name(const char *text)
{
	return strstr(text, "pt.trace.json") ?: text;
}

static bool starts_path(const char *text, const char *at)
{
	/* Not the slash of "operator/", "La/B" or "I/O". */
	if (at > text && (isalnum((unsigned char)at[-1]) || at[-1] == ')' || at[-1] == '>'))
		return false;
	return (at[0] == '/' && at[1] && at[1] != ' ') || starts_with(at, "~/") ||
	       starts_with(at, "\\\\") ||
	       (isalpha((unsigned char)at[0]) && starts_with(at + 1, ":\\"));
}

/* Finds the relative path in "step (models/net.py:12)", as py-spy writes it. */
static const char *find_source_path(const char *text, const char *last)
{
	const char *open = memrchr(text, '(', last - text);

	return open && open > text && open[-1] == ' ' && !memchr(open, ')', last - open) &&
			       strchr(last, '.') && last[strlen(last) - 1] == ')'
		       ? open + 1
		       : NULL;
}

/*
 * Cuts the paths within a sentence or a name down to their last parts. A directory's name may hold
 * spaces, so everything from the first path's start to the last slash goes.
 */
static bool strip_paths(struct profile *profile, const char **text)
{
	const char *at = *text, *last = last_part(*text), *source = find_source_path(*text, last);
	char kept[SCHEMA_TEXT_LIMIT + 1], *end;

	while (at < last && at != source && !starts_path(*text, at))
		at++;
	if (at == last)
		return true;
	end = stpcpy(mempcpy(kept, *text, at - *text), last);
	at = profile_text(profile, kept, end - kept);
	*text = at ?: "";
	return at;
}

/* py-spy names a process by its command line: process 12:"python train.py --token x". */
static bool strip_command(struct profile *profile, const char **name)
{
	const char *end = starts_with(*name, "process ") ? strstr(*name, ":\"") : NULL;
	const char *kept = end ? profile_text(profile, *name, end - *name) : *name;

	*name = kept ?: "";
	return kept;
}

static bool number_host(struct profile *profile, struct hash_map *hosts, const char **host)
{
	uint64_t number = hash_map_get(hosts, (uintptr_t)*host) ?: hosts->count + 1;
	const char *text;
	char name[32];

	if (!*host || !**host)
		return true;
	text = profile_text(profile, name, sprintf(name, "host-%lu", number));
	if (!text || !hash_map_put(hosts, (uintptr_t)*host, number))
		return false;
	*host = text;
	return true;
}

static bool redact_machines(struct profile *profile)
{
	struct hash_map hosts = { 0 };
	bool done = true;

	for (size_t i = 0; i < profile->sources.count; i++) {
		struct profile_source *source = &profile->sources.items[i];

		source->command = source->user = "";
		source->target = "[redacted]";
		done &= number_host(profile, &hosts, &source->host);
	}
	for (size_t i = 0; i < profile->processes.count; i++) {
		profile->processes.items[i].process.command = NULL;
		done &= number_host(profile, &hosts, &profile->processes.items[i].process.host);
	}
	hash_map_clear(&hosts);
	return done;
}

/* An image's name starts with its registry's host and its owner. */
static void redact_containers(struct profile *profile)
{
	for (size_t i = 0; i < profile->containers.count; i++) {
		struct container *container = &profile->containers.items[i];

		container->image = path_name(container->image);
		container->cgroup = "";
	}
}

bool profile_redact(struct profile *profile)
{
	bool done = redact_machines(profile);

	redact_containers(profile);
	for (size_t i = 0; i < profile->modules.count; i++)
		profile->modules.items[i].path = last_part(profile->modules.items[i].path);
	for (size_t i = 0; i < profile->frames.count; i++) {
		struct profile_frame *frame = &profile->frames.items[i];

		frame->file = frame->file ? last_part(frame->file) : NULL;
		done &= strip_command(profile, &frame->name) && strip_paths(profile, &frame->name);
	}
	for (size_t id = 1; id < profile->threads.count; id++) {
		done &= strip_paths(profile, &profile->threads.items[id].name);
		done &= strip_paths(profile, &profile->threads.items[id].process_name);
	}
	for (size_t i = 0; i < profile->notes.count; i++) {
		profile->notes.items[i] = redact_file_name(profile->notes.items[i]);
		done &= strip_paths(profile, &profile->notes.items[i]);
	}
	for (size_t i = 0; i < profile->labels.count; i++)
		done &= strip_paths(profile, &profile->labels.items[i].value);
	return done;
}
