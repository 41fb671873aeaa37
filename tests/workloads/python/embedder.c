/* Runs Python inside a program of another name. With LIBRARY defined, it loads that at run time. */
#include <dlfcn.h>
#include <stddef.h>

int Py_BytesMain(int count, char **arguments);

__attribute__((noinline)) static int host(int count, char **arguments)
{
#ifdef LIBRARY
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
	int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;

	return run ? run(count, arguments) : 1;
#else
	return Py_BytesMain(count, arguments);
#endif
}

int main(int count, char **arguments)
{
	return host(count, arguments);
}
