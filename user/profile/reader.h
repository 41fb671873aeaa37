/* Reads recordings, which are untrusted, into a profile. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/*
 * Merges the recording at `path` ("-" for standard input) into `profile`. What can be read of a
 * damaged one is kept: its source is marked, and a note says what is wrong. After a failure the
 * profile is fit only to be freed.
 */
int profile_read(struct profile *profile, const char *path, struct error *error);
