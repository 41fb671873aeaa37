/* Native code between Python frames. shapes.py loads it with ctypes, which releases the GIL. */
#include "../spin.h"

#include <pthread.h>
#include <unistd.h>

static void (*callback)(void);
static long idle_ms;

void c_middle(void (*function)(void))
{
	function();
}

void c_leaf(long milliseconds)
{
	spin((double)milliseconds);
}

/* Each call makes a thread state, and deletes it again. */
static void *c_thread(void *calls)
{
	usleep(idle_ms * 1000);
	for (long i = 0; i < (long)calls; i++) {
		c_leaf(2);
		c_middle(callback);
	}
	return NULL;
}

void c_start_thread(void (*function)(void), long calls, long first_idle_ms)
{
	pthread_t thread;

	callback = function;
	idle_ms = first_idle_ms;
	if (pthread_create(&thread, NULL, c_thread, (void *)calls) == 0)
		pthread_join(thread, NULL);
}
