/* Forgets the addresses that stacks have held, which a long-lived program would add to for ever. */
#pragma once

#include "process/table.h"
#include "record/outbox.h"
#include "unwind/cache.h"

/* Their memory is freed by the storing thread, once it has dealt with every earlier message. */
void site_purge(struct process_table *table, struct unwind_cache *cache, struct outbox *outbox);
