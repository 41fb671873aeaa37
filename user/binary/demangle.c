#include "binary/demangle.h"

#include "base/common.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

struct output {
	jmp_buf overflow;
	size_t length;
	char text[DEMANGLE_LONGEST];
};

/* Both manglings can refer back to their own parts, so 200 bytes may stand for terabytes. */
static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	if (length > sizeof(output->text) - output->length)
		longjmp(output->overflow, 1);
	memcpy(output->text + output->length, text, length);
	output->length += length;
}

static bool expand(const char *symbol, struct output *output)
{
	if (setjmp(output->overflow))
		return false;
	/* Rust's older mangling is also valid C++, so it is tried first. */
	output->length = 0;
	if (rust_demangle_callback(symbol, DMGL_ANSI, append, output))
		return true;
	output->length = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_ANSI, append, output);
}

char *demangle(const char *symbol)
{
	struct output output;

	return symbol[0] == '_' && expand(symbol, &output) ? strndup(output.text, output.length)
							   : strdup(symbol);
}
