/* Looks for separate debug files where gdb does, in a process's root and in our own. */
#pragma once

#include "binary/debug_info.h"

/* A `search` for struct debug_search. `root` points to a handle from root_open_if_other. */
void debug_files_search(void *root, const struct debug_link *link,
			bool (*take)(void *taker, int fd, const char *path), void *taker);
