/*
 * Usage: host STEP...
 *
 * A step is a plugin to load, a number of ms to run it for, "unload", "wait" for a line of input,
 * or "detach" to go on in a new thread while the main one exits.
 */
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>

FRAME static void *follow(void *argument)
{
	static void (*run)(double ms);
	static void *library;
	pthread_t thread;

	for (char **step = argument; *step; step++) {
		if (strcmp(*step, "wait") == 0) {
			await_order();
		} else if (strcmp(*step, "detach") == 0) {
			pthread_create(&thread, NULL, follow, step + 1);
			pthread_exit(NULL);
		} else if (strcmp(*step, "unload") == 0 && library) {
			dlclose(library);
		} else if (strchr(*step, '/')) {
			library = dlopen(*step, RTLD_NOW);
			run = library ? dlsym(library, "plugin_run") : NULL;
			fprintf(stderr, "loaded at %p\n", run);
		} else if (run) {
			run(strtod(*step, NULL));
		} else {
			exit(2);
		}
	}
	exit(0);
}

int main(int argc, char **argv)
{
	follow(argv + (argc > 0));
}
