/*
 * Shares each file among all who map it. A file is known by device, inode, size and ctime, since a
 * build ID can be forged. One that nobody uses is kept only briefly: it holds its mount busy.
 */
#pragma once

#include "binary/binary.h"

struct binary_cache;

/* `retire`, if given, is handed each binary that leaves the cache, and sees to it that it is freed.
 */
struct binary_cache *binary_cache_new(void (*retire)(void *context, struct binary *binary),
				      void *context);
void binary_cache_free(struct binary_cache *cache);

/* What was last added under these numbers, or NULL. It may be out of date, and gains no user. */
struct binary *binary_cache_peek(const struct binary_cache *cache, uint64_t device, uint64_t inode);

/* Each returns a binary that has one more user, or NULL. */
struct binary *binary_cache_find(struct binary_cache *cache, const struct stat *status);
/* Takes `fd`, which is -1 for a file of which only the path is known. */
struct binary *binary_cache_add(struct binary_cache *cache, int fd, const char *path);

void binary_cache_release(struct binary_cache *cache, struct binary *binary);

/* Keeps unused files of our own /usr for a minute, since they run again and are not unmounted. */
void binary_cache_keep_system_files(struct binary_cache *cache);

/* Retires what has been unused for two seconds. Call it about once a second. */
void binary_cache_expire(struct binary_cache *cache, uint64_t time_ns);
