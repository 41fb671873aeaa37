/* The steps into /proc that may need privileges, for this layer. Each fails with a negative errno.
 */
#pragma once

#include "process/procfs.h"

/* A handle on the folder of a process or thread. */
int procfs_open_folder(uint32_t id);

/* The same, but -ESRCH unless that thread still has its program. */
int procfs_open_live_folder(uint32_t id);

/* Opens a file in a folder for reading. */
int procfs_open_file(int directory, const char *name);

/* Whether a broker has to read the file for us, as procfs_read_remotely has it do. */
bool procfs_is_read_remotely(int directory, const char *name);
char *procfs_read_remotely(int directory, const char *name, size_t most, size_t *size);
