/* What the supervisor knows of its workers. Only it writes here, and its other children may read.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct worker_status {
	_Atomic uint64_t restarts;
	_Atomic uint64_t files_set_aside; /* at present */
};
