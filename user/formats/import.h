/* Reads any input that reports accept: a recording or another tool's profile. See docs/import.md.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/*
 * Recognises the file at `path` ("-" for standard input) by its content, and merges it into
 * `profile`. What can be read of a damaged one is kept: its source is marked, and a note says what
 * is wrong. After a failure the profile is fit only to be freed.
 */
int import_file(struct profile *profile, const char *path, struct error *error);
