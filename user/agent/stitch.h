/* Makes a history's files read as one recording. Each is false if memory runs out. */
#pragma once

#include "profile/profile.h"

/* Folds the last source into the one before, if it goes on from that. Its processes are the last.
 */
bool stitch_sources(struct profile *profile, size_t first_process);

/* Gives a process, a thread or a kernel one ID in all files, so that launches share their stacks.
 */
bool stitch_tasks(struct profile *profile);
