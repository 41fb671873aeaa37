/*
 * The place where one output goes. A file is written beside its place and renamed into it, so it
 * appears whole or not at all. The folder is held open from the first check, and no link is
 * followed afterwards: the profiled command runs meanwhile, and the writer may be root.
 */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

struct destination;

/*
 * Checks that `path` can be written, and changes nothing. "-" is standard output. New files go to
 * `uid` and `gid`, unless those are -1.
 */
int destination_new(const char *path, uid_t uid, gid_t gid, struct destination **destination,
		    struct error *error);

/* Removes a draft that was not committed. */
void destination_free(struct destination *destination);

/* For messages. */
const char *destination_name(const struct destination *destination);

/* False for standard output, a pipe or a device, which are written in place. */
bool destination_is_file(const struct destination *destination);
bool destination_is_terminal(const struct destination *destination);
bool destination_equals(const struct destination *a, const struct destination *b);
bool destination_holds(const struct destination *destination, const struct stat *file);
bool destination_holds_as_old(const struct destination *destination, const struct stat *file);

/* Opens a draft, or the stream itself. Finish with destination_close. */
int destination_open(struct destination *destination, FILE **out, struct error *error);

/* Closes `out` and reports any write error. A draft then needs destination_commit. */
int destination_close(struct destination *destination, FILE *out, struct error *error);
int destination_commit(struct destination *destination, struct error *error);

/* A path to the draft, or after the commit to the file, through the held folder. Free it. */
char *destination_path(const struct destination *destination);

/* Refuses a database that another recorder is writing. */
int destination_check_idle(const struct destination *destination, struct error *error);

/* Commits a draft that is a database, and keeps the one that it replaces as ".old". */
int destination_commit_database(struct destination *destination, struct error *error);

/*
 * Commits an empty file for the recorder to fill. Then either confirm that, which drops the former
 * ".old", or restore both earlier recordings.
 */
int destination_begin_recording(struct destination *destination, struct error *error);
void destination_confirm(struct destination *destination);
void destination_restore(struct destination *destination);

/* The recorder's file if it has been removed or replaced since, or else -1. Do not close it. */
int destination_displaced_recording(const struct destination *destination);

/* 0 if there is no such file. */
static inline uint64_t file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : 0;
}
