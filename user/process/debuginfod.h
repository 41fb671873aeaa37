/*
 * Fetches debug files from the servers in DEBUGINFOD_URLS. The client library and the dozens that
 * it needs are loaded only then.
 */
#pragma once

#include "binary/debug_info.h"

struct debuginfod;

bool debuginfod_is_wanted(void);

/* NULL if the library is not installed. A transfer gives up once `cancelled` is set. */
struct debuginfod *debuginfod_new(const atomic_bool *cancelled);
void debuginfod_free(struct debuginfod *client);

/* A `search` for struct debug_search. */
void debuginfod_search(void *client, const struct debug_link *link,
		       bool (*take)(void *taker, int fd, const char *path), void *taker);

/* Why the latest search failed, other than that no server has the file; or 0. */
int debuginfod_failure(const struct debuginfod *client);
