#include "formats/compress.h"

#include "base/common.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
	GZIP_WINDOW = 16 + MAX_WBITS,
	MEMORY_LEVEL = 8,
	LEVEL = 4, /* past this, profiles shrink by a few percent for twice the time */
	CHUNK_SIZE = 1 << 16,
};

struct compressor {
	z_stream stream;
	FILE *out;
};

static void drain(struct compressor *compressor, int flush)
{
	z_stream *stream = &compressor->stream;
	unsigned char chunk[CHUNK_SIZE];

	do {
		stream->next_out = chunk;
		stream->avail_out = sizeof(chunk);
		deflate(stream, flush);
		fwrite(chunk, 1, sizeof(chunk) - stream->avail_out, compressor->out);
	} while (!stream->avail_out);
	stream->next_out = NULL;
}

static ssize_t take(void *cookie, const char *bytes, size_t size)
{
	struct compressor *compressor = cookie;

	for (size_t done = 0; done < size; done += CHUNK_SIZE) {
		compressor->stream.next_in = (const Bytef *)bytes + done;
		compressor->stream.avail_in = MIN(size - done, CHUNK_SIZE);
		drain(compressor, Z_NO_FLUSH);
	}
	return size;
}

static int finish(void *cookie)
{
	struct compressor *compressor = cookie;

	drain(compressor, Z_FINISH);
	deflateEnd(&compressor->stream);
	free(compressor);
	return 0;
}

FILE *compress_open(FILE *out)
{
	struct compressor *compressor = calloc(1, sizeof(*compressor));
	FILE *in = NULL;

	if (!compressor)
		return NULL;
	compressor->out = out;
	if (deflateInit2(&compressor->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) == Z_OK)
		in = fopencookie(compressor, "w",
				 (cookie_io_functions_t){ .write = take, .close = finish });
	if (!in) {
		deflateEnd(&compressor->stream);
		free(compressor);
	}
	return in;
}
