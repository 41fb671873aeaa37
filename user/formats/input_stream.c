#include "formats/input_stream.h"

#include <zlib.h>

enum {
	PART_SIZE = 256 << 10,
	FREE_INFLATION = 64 << 20,
	UTF16_PROBE = 32, /* bytes that show UTF-16 with no byte order mark */
};

enum encoding {
	ENCODING_BYTES,
	ENCODING_UTF16_LITTLE,
	ENCODING_UTF16_BIG,
};

struct input_decoder {
	int fd;
	z_stream zip;
	bool between_members;
	uint64_t packed_size, inflated_size;
	enum encoding encoding;
	size_t wide_size;
	unsigned char packed[PART_SIZE], wide[PART_SIZE];
};

/* Fills `bytes` unless the file ends. */
static size_t read_file(struct input_stream *in, void *bytes, size_t size)
{
	size_t done = 0;

	while (done < size && !in->failure) {
		ssize_t count = TEMP_FAILURE_RETRY(
			read(in->decoder->fd, (char *)bytes + done, size - done));

		if (count < 0)
			in->failure = error_system(in->error, -errno, "cannot read %s", in->name);
		if (count <= 0)
			break;
		done += count;
	}
	return done;
}

static void inflate_part(struct input_stream *in)
{
	struct input_decoder *decoder = in->decoder;
	z_stream *zip = &decoder->zip;
	int result;

	/* Tapes and archivers pad a file with zeros. */
	for (; decoder->between_members && zip->avail_in && !*zip->next_in; zip->avail_in--)
		zip->next_in++;
	if (!zip->avail_in)
		return;
	result = inflate(zip, Z_NO_FLUSH);
	decoder->between_members = result == Z_STREAM_END;
	if (result == Z_STREAM_END)
		inflateReset(zip);
	else if (result == Z_MEM_ERROR)
		in->failure = error_no_memory(in->error);
	else if (result != Z_OK)
		in->damage = "its gzipped data is corrupt";
}

static size_t read_inflated(struct input_stream *in, void *bytes, size_t size)
{
	struct input_decoder *decoder = in->decoder;
	z_stream *zip = &decoder->zip;

	if (!in->compressed)
		return read_file(in, bytes, size);
	zip->next_out = bytes;
	zip->avail_out = size;
	while (zip->avail_out && !in->failure && !in->damage) {
		if (!zip->avail_in) {
			zip->next_in = decoder->packed;
			zip->avail_in = read_file(in, decoder->packed, PART_SIZE);
			decoder->packed_size += zip->avail_in;
		}
		if (!zip->avail_in) {
			in->damage =
				decoder->between_members ? NULL : "its gzipped data is cut short";
			break;
		}
		inflate_part(in);
	}
	decoder->inflated_size += size - zip->avail_out;
	if (decoder->inflated_size > FREE_INFLATION &&
	    decoder->inflated_size / INPUT_INFLATION_LIMIT > decoder->packed_size - zip->avail_in)
		in->failure = error_set(in->error, -EFBIG,
					"%s inflates to more than %d times its size.\n"
					"If that is as it should be, pipe it through zcat.",
					in->name, INPUT_INFLATION_LIMIT);
	return size - zip->avail_out;
}

static char *put_utf8(char *out, uint32_t code)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = leads[more] | code >> 6 * more;
	while (more--)
		*out++ = 0x80 | (code >> 6 * more & 0x3f);
	return out;
}

static uint32_t wide_unit(const struct input_decoder *decoder, size_t place)
{
	bool big = decoder->encoding == ENCODING_UTF16_BIG;

	return decoder->wide[place + big] | decoder->wide[place + !big] << 8;
}

/* Not iconv, which a static program lacks. `out` has room for twice PART_SIZE. */
static size_t read_narrowed(struct input_stream *in, char *out)
{
	struct input_decoder *decoder = in->decoder;
	size_t size = decoder->wide_size, place = 0;
	char *end = out;

	size += read_inflated(in, decoder->wide + size, PART_SIZE - size);
	for (; place + 2 <= size; place += 2) {
		uint32_t code = wide_unit(decoder, place);
		bool leads = code >> 10 == 0xd800 >> 10;

		if (leads && place + 2 == PART_SIZE)
			break;
		if (leads && place + 4 <= size &&
		    wide_unit(decoder, place + 2) >> 10 == 0xdc00 >> 10) {
			place += 2;
			code = 0x10000 +
			       ((code & 0x3ff) << 10 | (wide_unit(decoder, place) & 0x3ff));
		}
		end = put_utf8(end, code);
	}
	decoder->wide_size = size - place;
	memmove(decoder->wide, decoder->wide + place, size - place);
	return end - out;
}

static bool make_room(struct input_stream *in)
{
	size_t kept = in->end - in->at;

	if (in->at != in->buffer)
		memmove(in->buffer, in->at, kept);
	if (in->capacity - kept < 2 * PART_SIZE) {
		char *buffer = realloc(in->buffer, 2 * in->capacity);

		if (buffer) {
			in->buffer = buffer;
			in->capacity *= 2;
		} else {
			in->failure = error_no_memory(in->error);
		}
	}
	in->at = in->buffer;
	in->end = in->buffer + kept;
	return !in->failure;
}

bool input_stream_fill(struct input_stream *in)
{
	size_t count;

	if (in->ended || in->failure || !make_room(in))
		return false;
	count = in->decoder->encoding ? read_narrowed(in, in->end)
				      : read_inflated(in, in->end, PART_SIZE);
	in->end += count;
	in->ended = !count;
	return count && !in->failure;
}

int input_stream_fill_all(struct input_stream *in, size_t limit)
{
	while (input_stream_fill(in))
		if ((size_t)(in->end - in->at) > limit)
			return error_set(in->error, -EFBIG,
					 "%s has more than %zu MiB, the limit for its kind.",
					 in->name, limit >> 20);
	return in->failure;
}

static enum encoding find_encoding(struct slice head)
{
	size_t size = MIN(slice_size(head), UTF16_PROBE) & ~1ul;
	bool plain[2] = { size >= 6, size >= 6 };

	if (slice_starts(head, "\xff\xfe"))
		return ENCODING_UTF16_LITTLE;
	if (slice_starts(head, "\xfe\xff"))
		return ENCODING_UTF16_BIG;
	for (size_t i = 0; i < size; i++)
		plain[i & 1] &= head.at[i] && !head.at[i ^ 1];
	return plain[0] ? ENCODING_UTF16_LITTLE : plain[1] ? ENCODING_UTF16_BIG : ENCODING_BYTES;
}

/* Hands what was read back to the decoder, which is to read it anew. */
static size_t take_back(struct input_stream *in, unsigned char *bytes)
{
	size_t size = in->end - in->at;

	memcpy(bytes, in->at, size);
	in->end = in->at;
	return size;
}

int input_stream_open(struct input_stream *in, int fd, const char *name, struct error *error)
{
	struct input_decoder *decoder = calloc(1, sizeof(*decoder));

	*in = (struct input_stream){ .error = error, .name = name, .decoder = decoder };
	in->capacity = 4 * PART_SIZE;
	in->at = in->end = in->buffer = malloc(in->capacity);
	if (!decoder || !in->buffer)
		return error_no_memory(error);
	decoder->fd = fd;
	input_stream_fill(in);
	if (slice_starts((struct slice){ in->at, in->end }, "\x1f\x8b")) {
		if (inflateInit2(&decoder->zip, MAX_WBITS + 16) != Z_OK)
			return error_no_memory(error);
		in->compressed = true;
		decoder->zip.next_in = decoder->packed;
		decoder->packed_size = decoder->zip.avail_in = take_back(in, decoder->packed);
		input_stream_fill(in);
	}
	decoder->encoding = find_encoding((struct slice){ in->at, in->end });
	if (decoder->encoding) {
		decoder->wide_size = take_back(in, decoder->wide);
		input_stream_fill(in);
	}
	if (slice_starts((struct slice){ in->at, in->end }, "\xef\xbb\xbf"))
		in->at += 3;
	in->line_end = '\n';
	if (!memchr(in->at, '\n', in->end - in->at) && memchr(in->at, '\r', in->end - in->at))
		in->line_end = '\r';
	return in->failure;
}

void input_stream_close(struct input_stream *in)
{
	if (in->compressed)
		inflateEnd(&in->decoder->zip);
	free(in->decoder);
	free(in->buffer);
}

bool input_stream_line(struct input_stream *in, struct slice *line)
{
	size_t searched = 0;
	char *end;

	while (!(end = memchr(in->at + searched, in->line_end, in->end - in->at - searched))) {
		searched = in->end - in->at;
		if (searched > INPUT_LINE_LIMIT)
			in->failure =
				error_set(in->error, -EFBIG,
					  "%s:%lu: the line is longer than the limit of %d MiB.",
					  in->name, in->line + 1, INPUT_LINE_LIMIT >> 20);
		if (input_stream_fill(in))
			continue;
		/* What damage has cut would have the wrong weight or name. */
		if (!searched || in->failure || in->damage)
			return false;
		end = in->end;
		break;
	}
	*line = (struct slice){ in->at, end };
	in->at = end + (end < in->end);
	in->line++;
	/* Files that were joined keep each one's byte order mark. */
	if (slice_starts(*line, "\xef\xbb\xbf"))
		line->at += 3;
	return true;
}
