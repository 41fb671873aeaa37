#include "binary/source.h"

#include <stdlib.h>

void source_clear(struct source *source)
{
	for (size_t i = 0; i < source->count; i++) {
		free(source->frames[i].name);
		free(source->frames[i].file);
	}
	source->count = 0;
}
