/*
 * How far the history has been sent to one server. It is one small record that is overwritten in
 * place, so neither a kill nor a full disk can tear it.
 */
#pragma once

#include "agent/slice.h"

struct push_cursor {
	struct slice_mark from;
	struct slice_mark to; /* of the slice that is being sent, or zeroed */
	uint64_t done;	      /* that slice's stacks that will not be sent again */
	uint64_t unanswered;  /* events among those that are in a request with no answer yet */
	uint64_t stamp_ns;    /* the time that the last profile bore */
};

/* Returns a descriptor of `NAME.cursor`, which is made if need be. */
int push_cursor_open(int folder, const char *name, struct error *error);

/* Fails with -ENODATA for a new file, and -EIO for a damaged one. */
int push_cursor_load(int fd, struct push_cursor *cursor);
int push_cursor_save(int fd, const struct push_cursor *cursor);
