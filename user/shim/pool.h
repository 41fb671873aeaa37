/*
 * The buffers that are lent to a vendor's library. No call takes a lock, since the library asks
 * with its own locks held. The lowest free buffer goes first, and only the first few keep their
 * pages, until a trim finds them unused. So memory follows the work that is in flight.
 */
#pragma once

#include "shim/libc.h"

#define POOL_BUFFER_SIZE (128 << 10)
#define POOL_RESIDENT 48
#define POOL_BUFFERS 2048

struct pool;

/* Returns NULL if there is no address space. A forked child finds the pool with nothing lent. */
struct pool *pool_new(void);

/* Returns NULL if the first `most` buffers are all out. */
void *pool_lend(struct pool *pool, unsigned most);

/* True once for each loan: false for another's buffer, or for one that has already come back. */
bool pool_receive(struct pool *pool, const void *buffer);

/* Makes a received buffer free. */
void pool_release(struct pool *pool, void *buffer);

/* Gives back the pages of the free buffers that have not been lent since the last trim. */
void pool_trim(struct pool *pool);
