#include "binary/demangle.h"

#include "base/common.h"

#include <libiberty/demangle.h>

char *demangle(const char *symbol)
{
	char *name = symbol[0] == '_' ? cplus_demangle(symbol, DMGL_AUTO | DMGL_ANSI) : NULL;

	return name ? name : strdup(symbol);
}
