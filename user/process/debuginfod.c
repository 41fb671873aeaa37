#include "process/debuginfod.h"

#include "base/common.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#define LOAD(client, name) ((client)->name = dlsym((client)->library, "debuginfod_" #name))

struct debuginfod {
	void *library;
	__typeof__(debuginfod_begin) *begin;
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo;
	__typeof__(debuginfod_set_progressfn) *set_progressfn;
	debuginfod_client *handle;
	const atomic_bool *cancelled;
	int failure;
};

/* The library's getter for a callback's context would itself have to be found through one. */
static _Thread_local const struct debuginfod *searching;

static int on_progress(debuginfod_client *handle, long done, long total)
{
	(void)handle;
	(void)done;
	(void)total;
	return *searching->cancelled;
}

bool debuginfod_is_wanted(void)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);

	return servers && servers[strspn(servers, " ")];
}

struct debuginfod *debuginfod_new(const atomic_bool *cancelled)
{
	struct debuginfod *client = calloc(1, sizeof(*client));

	if (!client)
		return NULL;
	client->cancelled = cancelled;
	client->library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
	if (client->library && LOAD(client, begin) && LOAD(client, end) &&
	    LOAD(client, find_debuginfo) && LOAD(client, set_progressfn) &&
	    (client->handle = client->begin())) {
		client->set_progressfn(client->handle, on_progress);
		return client;
	}
	debuginfod_free(client);
	return NULL;
}

void debuginfod_free(struct debuginfod *client)
{
	if (!client)
		return;
	if (client->handle)
		client->end(client->handle);
	if (client->library)
		dlclose(client->library);
	free(client);
}

void debuginfod_search(void *context, const struct debug_link *link,
		       bool (*take)(void *taker, int fd, const char *path), void *taker)
{
	struct debuginfod *client = context;
	AUTO_FREE char *path = NULL;
	int fd = -ENOENT;

	searching = client;
	if (link->build_id[0])
		fd = client->find_debuginfo(client->handle, (const unsigned char *)link->build_id,
					    0, &path);
	client->failure = fd >= 0 || fd == -ENOENT ? 0 : fd;
	if (fd >= 0)
		take(taker, fd, path ? path : "");
}

int debuginfod_failure(const struct debuginfod *client)
{
	return client->failure;
}
