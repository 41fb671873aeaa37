/* Loads the shim as a driver would, with none there, and uses NVTX from a thread that then ends. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *use_ranges(void *unused)
{
	nvtxRangePushA("outer");
	printf("level %d\n", nvtxRangePushA("inner"));
	return unused;
}

int main(void)
{
	void *shim = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
	int (*entry)(void) = shim ? dlsym(shim, "InitializeInjection") : NULL;
	pthread_t thread;

	if (!entry) {
		puts(dlerror());
		return 1;
	}
	printf("entry %d\n", entry());
	return pthread_create(&thread, NULL, use_ranges, NULL) || pthread_join(thread, NULL);
}
