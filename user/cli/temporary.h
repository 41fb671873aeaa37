/* A private folder with one database, for a recording that no output keeps. */
#pragma once

#include "base/error.h"

/* Makes the folder and an empty file. The caller frees both names; `*path` is NULL on failure. */
int temporary_make(char **folder, char **path, struct error *error);
void temporary_remove(const char *folder);

/* Gives the folder and its files to a user. */
void temporary_hand_over(const char *folder, uid_t uid, gid_t gid);
