/* The bytes of an input, from a file or a pipe: inflated if gzipped, and as UTF-8 if UTF-16. */
#pragma once

#include "base/error.h"

/* The longest line, and the longest string in JSON. */
#define INPUT_LINE_LIMIT (16 << 20)

/* Past its first 64 MiB, gzipped data may be this many times the size of its file. */
#define INPUT_INFLATION_LIMIT 500

struct input_stream {
	char *at, *end; /* what is read and not yet taken; readers advance `at` */
	uint64_t line;	/* the number of the last line that was taken */
	bool compressed;
	const char *damage; /* why it ended early, or NULL */
	int failure;	    /* with a message in `error` */
	struct error *error;

	const char *name;
	char *buffer, line_end;
	size_t capacity;
	bool ended;
	struct input_decoder *decoder;
};

/* Reads the first part, enough to recognise the format. Close it even after a failure. */
int input_stream_open(struct input_stream *in, int fd, const char *name, struct error *error);
void input_stream_close(struct input_stream *in);

/* Reads more after `end`, and may move the bytes. False at the end, and after a failure. */
bool input_stream_fill(struct input_stream *in);

/* Reads all the rest, and refuses more than `limit` bytes. */
int input_stream_fill_all(struct input_stream *in, size_t limit);

/* Part of a line, or of any other text. It has no NUL after it. */
struct slice {
	const char *at, *end;
};

/* Takes a line, without its end. It lasts until the next call. False if there is none. */
bool input_stream_line(struct input_stream *in, struct slice *line);

static inline size_t slice_size(struct slice text)
{
	return text.end - text.at;
}

static inline struct slice slice_of(const char *text)
{
	return (struct slice){ text, text + strlen(text) };
}

static inline bool slice_starts(struct slice text, const char *prefix)
{
	return slice_size(text) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static inline bool slice_ends(struct slice text, const char *suffix)
{
	size_t size = strlen(suffix);

	return slice_size(text) >= size && memcmp(text.end - size, suffix, size) == 0;
}

static inline bool slice_is(struct slice text, const char *other)
{
	return slice_size(text) == strlen(other) && slice_starts(text, other);
}

/* Returns the first place of `part`, or NULL. */
static inline const char *slice_find(struct slice text, const char *part)
{
	return memmem(text.at, slice_size(text), part, strlen(part));
}

static inline bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline struct slice slice_trim(struct slice text)
{
	while (text.at < text.end && is_blank(*text.at))
		text.at++;
	while (text.at < text.end && is_blank(text.end[-1]))
		text.end--;
	return text;
}
