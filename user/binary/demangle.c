#include "binary/demangle.h"

#include "base/common.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
	/* libiberty's parser recurses, so a name's length bounds the stack that it takes. */
	LONGEST_OUTLINED = 8192
};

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

static void append_text(const char *text, struct output *output)
{
	append(text, strlen(text), output);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the parser went */
static void append_outline(struct demangle_component *part, struct output *output)
{
	switch (part->type) {
	case DEMANGLE_COMPONENT_QUAL_NAME:
	case DEMANGLE_COMPONENT_LOCAL_NAME:
		append_outline(part->u.s_binary.left, output);
		append_text("::", output);
		append_outline(part->u.s_binary.right, output);
		break;
	case DEMANGLE_COMPONENT_TEMPLATE:
		append_outline(part->u.s_binary.left, output);
		append_text("<...>", output);
		break;
	case DEMANGLE_COMPONENT_TYPED_NAME:
	case DEMANGLE_COMPONENT_CONST_THIS:
	case DEMANGLE_COMPONENT_REFERENCE_THIS:
	case DEMANGLE_COMPONENT_RVALUE_REFERENCE_THIS:
		append_outline(part->u.s_binary.left, output);
		break;
	case DEMANGLE_COMPONENT_LAMBDA:
		append_text("{lambda}", output);
		break;
	default:
		if (!cplus_demangle_print_callback(DMGL_ANSI, part, append, output))
			longjmp(output->overflow, 1);
	}
}

static bool print_outline(struct demangle_component *tree, struct output *output)
{
	if (setjmp(output->overflow))
		return false;
	output->length = 0;
	append_outline(tree, output);
	return true;
}

/* libiberty prints no name over 1,024 bytes, nor some with lambdas among their arguments. */
static bool outline(const char *symbol, struct output *output)
{
	AUTO_FREE void *memory = NULL;
	struct demangle_component *tree =
		strlen(symbol) <= LONGEST_OUTLINED
			? cplus_demangle_v3_components(symbol, DMGL_ANSI, &memory)
			: NULL;

	return tree && print_outline(tree, output);
}

char *demangle(const char *symbol)
{
	struct output output;

	if (symbol[0] != '_' || !(expand(symbol, &output) || outline(symbol, &output)))
		return strdup(symbol);
	return strndup(output.text, output.length);
}
