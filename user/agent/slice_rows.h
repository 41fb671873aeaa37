/* Makes a profile of a slice's events, and of just the rows that they refer to. For slice.c. */
#pragma once

#include "agent/slice.h"

#include <sqlite3.h>

/* Sets `slice->profile`. The file is untrusted: the process that wrote it reads tenants' files. */
int slice_rows_read(sqlite3 *database, int64_t wall_offset_ns, bool with_stacks,
		    struct slice *slice);
