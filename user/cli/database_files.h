/* A recording together with the files that SQLite keeps beside it, by folder and name. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum {
	DATABASE_LONGEST_SUFFIX = sizeof(".old-journal") - 1
};

struct database_name {
	char text[NAME_MAX + DATABASE_LONGEST_SUFFIX + 1];
};

struct database_name database_name_with(const char *name, const char *suffix);

/* Returns -ENOENT if there is no such database. */
int database_files_move(int folder, const char *from, const char *to);
void database_files_remove(int folder, const char *name);

/* Marks a recording as in use for as long as `fd` is open. */
void database_files_claim(int fd);
bool database_files_are_in_use(int folder, const char *name);

/*
 * Keeps other recorders from moving recordings in the folder until the result is closed. It is -1
 * if the folder cannot be locked, or stays locked for two seconds.
 */
int database_files_lock_folder(int folder);
