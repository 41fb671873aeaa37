/* C++ and Rust names as their authors wrote them. */
#pragma once

enum {
	/* A name that would be longer loses its template arguments, or stays mangled. */
	DEMANGLE_LONGEST = 32768
};

/*
 * Returns the name without its parameter list, or a copy of it if it is not mangled. The caller
 * frees the result, which is NULL only if memory runs out.
 */
char *demangle(const char *symbol);
