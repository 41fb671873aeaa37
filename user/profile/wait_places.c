#include "profile/wait_places.h"

#include "base/common.h"

/* How well a frame tells its stack from others. The innermost of the best is the caller. */
enum rank {
	RANK_NONE,
	RANK_SYSTEM_LIBRARY,
	RANK_NATIVE,
	RANK_MANAGED_LIBRARY,
	RANK_MANAGED,
};

/* `prefixes` ends with NULL. */
static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && !starts_with(text, *prefixes))
		prefixes++;
	return *prefixes;
}

/* Through these a program sleeps, whatever it waits for. */
static bool is_system_code(const char *module, const char *name)
{
	static const char *const libraries[] = { "libc.so", "libc-",	 "libpthread",
						 "ld-",	    "libstdc++", "libc++",
						 "libgomp", "libomp",	 NULL };
	static const char *const rust_and_go[] = {
		"std::",    "<std::",	"core::", "<core::",	       "runtime.",
		"runtime/", "syscall.", "os.",	  "internal/",	       "net.",
		"io.",	    "bufio.",	"sync.",  "golang.org/x/sys/", NULL
	};
	static const char *const hotspot[] = {
		"os::", "Platform", "PosixSemaphore::", "Parker::", "Monitor::", "Mutex::", NULL
	};

	return starts_with_any(module, libraries) || starts_with_any(name, rust_and_go) ||
	       (starts_with(module, "libjvm") && starts_with_any(name, hotspot));
}

/* A JVM's map names a method with its class, and a stub or the interpreter with none. */
static enum rank rank_generated(const char *name)
{
	static const char *const platform[] = { "java.", "jdk.", "sun.", NULL };

	if (!strchr(name, '.'))
		return RANK_NATIVE;
	return starts_with_any(name, platform) ? RANK_MANAGED_LIBRARY : RANK_MANAGED;
}

static enum rank rank_of(const struct profile *profile, const struct profile_frame *frame)
{
	const char *module = path_name(profile->modules.items[frame->module].path);
	const char *file = frame->file ?: "";

	if (frame->kind == FRAME_KERNEL || frame->kind == FRAME_MARK)
		return RANK_NONE;
	if (frame->kind == FRAME_PYTHON)
		return starts_with(file, "<frozen ") ||
				       (strstr(file, "/lib/python") && !strstr(file, "-packages/"))
			       ? RANK_MANAGED_LIBRARY
			       : RANK_MANAGED;
	if (frame->kind == FRAME_JIT)
		return rank_generated(frame->name);
	return is_system_code(module, frame->name) ? RANK_SYSTEM_LIBRARY : RANK_NATIVE;
}

/* Every timeout goes through these, whatever it is the timeout of. */
static bool is_general(const char *name)
{
	return starts_with(name, "schedule_timeout") || starts_with(name, "schedule_hrtimeout") ||
	       starts_with(name, "schedule_preempt") || strcmp(name, "io_schedule") == 0;
}

struct wait_frames *wait_places_find_frames(const struct profile *profile)
{
	AUTO_FREE uint8_t *ranks = calloc(profile->frames.count, sizeof(*ranks));
	struct wait_frames *found = ranks ? calloc(profile->stacks.count, sizeof(*found)) : NULL;

	for (size_t id = 1; found && id < profile->frames.count; id++)
		ranks[id] = rank_of(profile, &profile->frames.items[id]);
	for (size_t id = 1; found && id < profile->stacks.count; id++) {
		struct stack_node node = profile->stacks.items[id];
		const struct profile_frame *frame = &profile->frames.items[node.frame];

		found[id] = found[node.parent];
		if (ranks[node.frame] && ranks[node.frame] >= ranks[found[id].caller])
			found[id].caller = node.frame;
		if (frame->kind == FRAME_KERNEL && !is_general(frame->name))
			found[id].kernel = node.frame;
	}
	return found;
}

struct tally {
	const struct profile *profile;
	struct wait_places *result;
	struct interner keys;
	struct hash_map waker_ns; /* by place and name */
};

/* Texts are shared, so their addresses stand for them. */
static bool add_wait(struct tally *tally, const struct profile_wait *wait,
		     struct wait_frames frames)
{
	const struct profile *profile = tally->profile;
	const struct profile_frame *caller = &profile->frames.items[frames.caller];
	struct wait_place *place;
	uint64_t waker_key, waker_ns;
	uint32_t id;
	bool added;

	/* Where a thread was when it lost its CPU is chance. */
	if (!wait_is_blocked(wait->state))
		frames.kernel = 0;
	const uintptr_t key[] = { wait->state, (uintptr_t)caller->name, (uintptr_t)caller->file,
				  (uintptr_t)profile->frames.items[frames.kernel].name };

	id = interner_add(&tally->keys, key, sizeof(key), &added);
	if (!id ||
	    (added && !array_push(&tally->result->places,
				  (struct wait_place){ .state = wait->state, .frames = frames })))
		return false;
	place = &tally->result->places.items[id - 1];
	place->total_ns += wait->weight_ns;
	if (!wait->waker || !wait->weight_ns)
		return true;
	waker_key = hash_mix(id, (uintptr_t)profile->threads.items[wait->waker].name);
	waker_ns = hash_map_get(&tally->waker_ns, waker_key) + wait->weight_ns;
	if (waker_ns > place->waker_ns) {
		place->waker = wait->waker;
		place->waker_ns = waker_ns;
	}
	return hash_map_put(&tally->waker_ns, waker_key, waker_ns);
}

static int compare_places(const void *left, const void *right)
{
	const struct wait_place *a = left, *b = right;

	if (a->total_ns != b->total_ns)
		return a->total_ns < b->total_ns ? 1 : -1;
	return (a->frames.caller > b->frames.caller) - (a->frames.caller < b->frames.caller);
}

bool wait_places_find(const struct profile *profile, struct wait_places *result)
{
	AUTO_FREE struct wait_frames *frames = wait_places_find_frames(profile);
	struct tally tally = { .profile = profile, .result = result };
	bool done = frames;

	for (size_t i = 0; done && i < profile->waits.count; i++)
		done = add_wait(&tally, &profile->waits.items[i],
				frames[profile->waits.items[i].stack]);
	interner_clear(&tally.keys);
	hash_map_clear(&tally.waker_ns);
	if (done && result->places.count)
		qsort(result->places.items, result->places.count, sizeof(struct wait_place),
		      compare_places);
	return done;
}
