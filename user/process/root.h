/* A process's view of the file system, and opening other people's files in it without harm. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A handle on the process's root folder, or a negative errno. */
int root_open(uint32_t pid);

/*
 * A handle on the process's root folder, or -1 if it is the same as ours or cannot be had. A
 * process that has ended most likely had its parent's.
 */
int root_open_if_other(uint32_t pid, uint32_t parent_pid);

/* An O_PATH handle on `path`. No link leads out of `root`, which is -1 for our own. */
int root_find(int root, const char *path);

/* Opens what an O_PATH handle refers to, if it is a regular file; else -1. Takes the handle. */
int root_open_regular(int handle);

/* True only if it is certain that the process sees no such file. */
bool root_lacks(uint32_t pid, const char *path);

/* Finds and opens a program, library or debug file, however private it is; or returns -1. */
int root_open_elf(int root, const char *path);

/* False in a broker, unless the file is one of those. */
bool root_may_hand_over(int fd);
