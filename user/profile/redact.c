#include "profile/redact.h"

#include "base/common.h"
#include "profile/schema.h"

#include <ctype.h>

static bool starts_path(const char *text, const char *at)
{
	/* Not the slash of "operator/", "La/B" or "I/O". */
	if (at > text && (isalnum((unsigned char)at[-1]) || at[-1] == ')' || at[-1] == '>'))
		return false;
	return (at[0] == '/' && at[1] && at[1] != ' ') || starts_with(at, "~/");
}

/*
 * Cuts the paths within a sentence or a name down to their last parts. A directory's name may hold
 * spaces, so everything from the first path's start to the last slash goes.
 */
static bool strip_paths(struct profile *profile, const char **text)
{
	const char *at = *text, *last = strrchr(*text, '/');
	char kept[SCHEMA_TEXT_LIMIT + 1], *end;

	while (last && at <= last && !starts_path(*text, at))
		at++;
	if (!last || at > last)
		return true;
	end = stpcpy(mempcpy(kept, *text, at - *text), last + 1);
	at = profile_text(profile, kept, end - kept);
	*text = at ?: "";
	return at;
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

bool profile_redact(struct profile *profile)
{
	bool done = redact_machines(profile);

	for (size_t i = 0; i < profile->modules.count; i++)
		profile->modules.items[i].path = path_name(profile->modules.items[i].path);
	for (size_t i = 0; i < profile->frames.count; i++) {
		struct profile_frame *frame = &profile->frames.items[i];

		frame->file = frame->file ? path_name(frame->file) : NULL;
		done &= strip_paths(profile, &frame->name);
	}
	for (size_t i = 0; i < profile->notes.count; i++)
		done &= strip_paths(profile, &profile->notes.items[i]);
	for (size_t i = 0; i < profile->labels.count; i++)
		done &= strip_paths(profile, &profile->labels.items[i].value);
	return done;
}
