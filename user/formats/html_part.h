/*
 * One part of the viewer's data: a JSON object, a NUL, and columns of numbers, deflated and then
 * spelt in base64 inside a script element. So no name is ever parsed as HTML.
 *
 * A column is a byte that gives its numbers' width in bytes, then the lowest byte of each number,
 * then the next byte of each, and so on, which deflates far better than whole numbers do.
 *
 * A page has a part for each metric (html_metric.h), and then one for its heading (html_heading.h).
 * user/viewer/data.js reads them.
 */
#pragma once

#include "base/error.h"
#include "formats/json.h"

#define ZLIB_CONST
#include <zlib.h>

struct html_part {
	yajl_gen json; /* inside the object, until the first column */
	FILE *out;
	z_stream deflater;
	bool in_columns;
	size_t held; /* bytes of `deflated` that are yet to be spelt */
	unsigned char deflated[3 * 4096];
};

/* End a part that began. The caller checks `out` for write errors. */
int html_part_begin(struct html_part *part, FILE *out, struct error *error);
void html_part_column(struct html_part *part, const uint64_t *values, size_t count);
void html_part_end(struct html_part *part);
