/* A failure's message, carried up to the layer that prints: the thing, the cause and the cure. */
#pragma once

#include "base/common.h"

struct error {
	char message[1024];
};

/* Sets the message and returns `code`, a negative errno. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, with ": " and the text of `code` appended. */
int error_system(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

int error_no_memory(struct error *error);
