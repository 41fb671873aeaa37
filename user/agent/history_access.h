/*
 * Reaches the files of the history by name. They belong to the agent's user, so a worker gets at
 * them through its broker, which touches no other name and no other folder.
 */
#pragma once

#include <sys/stat.h>

/* Call it before the broker starts. SQLite is then served too, for /proc/self/fd/FOLDER/NAME. */
int history_access_share(int folder);

/* These follow no link, and fail with a negative errno. The name "." is the folder's own. */
int history_access_open(int folder, const char *name, int flags);
int history_access_stat(int folder, const char *name, struct stat *status);
int history_access_remove(int folder, const char *name);
