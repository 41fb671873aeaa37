/* Checks a batch that a process has sent, so that its records can then be read with no checks. */
#pragma once

#include "bpf/batch.h"

#include <stddef.h>

/*
 * Returns -EPROTONOSUPPORT for a version or back end that we do not know, and -EBADMSG for any
 * other fault. After success every record is whole, every text is ended, every operation's name
 * comes before it, and every probability is in (0, 1]. `bytes` is aligned to 8.
 */
int batch_check(const void *bytes, size_t size);

#define batch_for_each(header, record)                                                             \
	for (const struct batch_record *(record) =                                                 \
		     (const void *)((const char *)(header) + (header)->header_size);               \
	     (const char *)(record) < (const char *)(header) + (header)->size;                     \
	     (record) = (const void *)((const char *)(record) + (record)->size))
