/* A token or password from a file or the environment. No message ever quotes one. */
#pragma once

#include "base/error.h"

enum {
	SECRET_SIZE = 16384
};

/* Each drops a byte order mark and outer white space, and refuses what a header cannot hold. */
int secret_from_file(const char *path, char secret[SECRET_SIZE], struct error *error);
int secret_from_variable(const char *name, char secret[SECRET_SIZE], struct error *error);

/* Removes a variable, also from /proc/self/environ and from the memory that children inherit. */
void secret_wipe_variable(const char *name);

/* Whether the text is printable ASCII, and so cannot end a header or start another. */
bool secret_fits_header(const char *text);
