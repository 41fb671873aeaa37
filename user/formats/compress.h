/* Compresses what is written to a stream, as gzip. */
#pragma once

#include <stdio.h>

/*
 * Returns a stream that feeds `out`, or NULL if memory runs out. Closing it ends the gzip member
 * and leaves `out` open. Write errors show on `out`.
 */
FILE *compress_open(FILE *out);
