/* Reads recordings, which are untrusted, into a profile. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/*
 * Merges the recording at `path` into `profile`. What can be read of a damaged one is kept: its
 * source is marked, and a note says what is wrong. After a failure the profile is fit only to be
 * freed. Subcommands call import_file, which also takes pipes and other tools' formats.
 */
int profile_read(struct profile *profile, const char *path, struct error *error);

/* The same for a file of a history, where an unfinished one is no news: a gap tells of it. */
int profile_read_part(struct profile *profile, const char *path, struct error *error);

/* Gives only a recording's times, and whether it is complete. */
int profile_peek(const char *path, struct profile_source *source, struct error *error);

/* The same as profile_read for a copy in memory, which it may change. */
int profile_read_bytes(struct profile *profile, const char *name, void *bytes, size_t size,
		       struct error *error);
