/*
 * Finds who holds the lock that each thread waits for, and the cycles. The kernel does not know: a
 * futex is a word of the program's memory. But some locks keep their holder's ID beside it.
 */
#include "live/dump.h"

#include <linux/futex.h>

#define AMBIGUOUS ((void *)1)

enum {
	/* The function that takes a lock is within so many frames of the system call. */
	LOCK_FRAMES = 6,
	/* Offsets in glibc's pthread_mutex_t and pthread_rwlock_t. */
	MUTEX_OWNER = 8,
	MUTEX_USERS = 12,
	MUTEX_KIND = 16,
	MUTEX_KIND_BITS = 0x3ff,
	MUTEX_CONTENDED = 2,
	RWLOCK_FIRST_FUTEX = 8,
	RWLOCK_WRITER = 24,
};

enum clue {
	BY_INNER_ID,
	BY_THREAD_POINTER,
	BY_EXIT_FUTEX,
};

struct search {
	const struct dump *dump;
	struct hash_map threads; /* by clue, process and value */
};

static uint64_t key_of(enum clue clue, uint32_t pid, uint64_t value)
{
	return hash_mix((uint64_t)pid << 8 | clue, value);
}

static bool note(struct search *search, enum clue clue, uint32_t pid, uint64_t value,
		 struct dump_thread *thread)
{
	uint64_t key = key_of(clue, pid, value);

	return !value ||
	       hash_map_put_pointer(&search->threads, key,
				    hash_map_get(&search->threads, key) ? AMBIGUOUS : thread);
}

static struct dump_thread *find(const struct search *search, enum clue clue, uint32_t pid,
				uint64_t value)
{
	void *found = hash_map_get_pointer(&search->threads, key_of(clue, pid, value));

	return found == AMBIGUOUS ? NULL : found;
}

static uint32_t word_at(const struct dump_thread *thread, int offset)
{
	uint32_t word;

	memcpy(&word, thread->futex.around + CENSUS_FUTEX_REACH + offset, sizeof(word));
	return word;
}

static uint32_t user_stack(const struct dump *dump, const struct dump_thread *thread)
{
	uint32_t stack = thread->stack;

	while (stack && dump_frame(dump, stack)->kind == FRAME_KERNEL)
		stack = dump_caller(dump, stack);
	return stack;
}

static bool is_inside(const struct dump *dump, const struct dump_thread *thread, const char *name)
{
	uint32_t stack = user_stack(dump, thread);

	for (unsigned seen = 0; stack && seen < LOCK_FRAMES; stack = dump_caller(dump, stack)) {
		const struct profile_frame *frame = dump_frame(dump, stack);

		if (frame->kind != FRAME_PYTHON && strstr(frame->name, name))
			return true;
		seen += frame->kind != FRAME_INLINED;
	}
	return false;
}

/* A stripped C library does not name the functions that wait. Other runtimes go through syscall. */
static bool waits_in_libc(const struct dump *dump, const struct dump_thread *thread)
{
	const struct profile_frame *frame = dump_frame(dump, user_stack(dump, thread));
	const char *file = path_name(dump->profile->modules.items[frame->module].path ?: "");

	return strcmp(frame->name, "syscall") != 0 &&
	       (starts_with(file, "libc.so") || starts_with(file, "libc-") ||
		starts_with(file, "libpthread"));
}

/* A lock in shared memory may be held from another process. */
static struct dump_thread *find_owner(const struct search *search, const struct dump_thread *thread,
				      uint32_t inner_id)
{
	struct dump_thread *owner = find(search, BY_INNER_ID, thread->task.pid, inner_id);

	if (owner || (thread->futex.operation & FUTEX_PRIVATE_FLAG))
		return owner;
	return find(search, BY_INNER_ID, 0, inner_id);
}

static void set_owner(const struct search *search, struct dump_thread *thread, enum dump_lock lock,
		      uint32_t inner_id)
{
	thread->lock = lock;
	if (!inner_id || inner_id > FUTEX_TID_MASK)
		return;
	thread->holder = find_owner(search, thread, inner_id);
	thread->absent_holder = thread->holder ? 0 : inner_id;
}

/* Ordinary mutexes hold 2 when contended, and robust ones their owner. */
static bool looks_like_mutex(const struct dump_thread *thread)
{
	uint32_t word = word_at(thread, 0), owner = word_at(thread, MUTEX_OWNER);

	return word == thread->futex.expected && owner && word_at(thread, MUTEX_USERS) &&
	       !(word_at(thread, MUTEX_KIND) & ~MUTEX_KIND_BITS) &&
	       (word == MUTEX_CONTENDED || word == (owner | FUTEX_WAITERS));
}

static void examine_mutex(const struct search *search, struct dump_thread *thread)
{
	uint32_t owner = word_at(thread, MUTEX_OWNER);
	bool named = is_inside(search->dump, thread, "pthread_mutex_");

	if (looks_like_mutex(thread) &&
	    (named || (waits_in_libc(search->dump, thread) && find_owner(search, thread, owner))))
		set_owner(search, thread, DUMP_MUTEX, owner);
	else if (named)
		thread->lock = DUMP_MUTEX;
}

/* It has two futexes, side by side. Readers leave no name. */
static void examine_rwlock(const struct search *search, struct dump_thread *thread)
{
	int start = -RWLOCK_FIRST_FUTEX - (int)(thread->futex.address % sizeof(uint64_t));

	thread->lock = DUMP_RWLOCK;
	if (!waits_in_libc(search->dump, thread))
		return;
	thread->lock_address += start;
	set_owner(search, thread, DUMP_RWLOCK, word_at(thread, start + RWLOCK_WRITER));
}

static void examine(const struct search *search, struct dump_thread *thread)
{
	uint32_t command = thread->futex.operation & FUTEX_CMD_MASK, pid = thread->task.pid;
	struct dump_thread *joined = find(search, BY_EXIT_FUTEX, pid, thread->futex.address);

	thread->lock = DUMP_FUTEX;
	thread->lock_address = thread->futex.address;
	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2) {
		set_owner(search, thread, DUMP_MUTEX, word_at(thread, 0) & FUTEX_TID_MASK);
	} else if (thread->futex.gil_holder) {
		thread->lock = DUMP_GIL;
		if (thread->futex.gil_holder != thread->thread_pointer)
			thread->holder =
				find(search, BY_THREAD_POINTER, pid, thread->futex.gil_holder);
	} else if (joined && joined != thread) {
		thread->lock = DUMP_JOIN;
		thread->holder = joined;
	} else if (is_inside(search->dump, thread, "pthread_rwlock_")) {
		examine_rwlock(search, thread);
	} else {
		examine_mutex(search, thread);
	}
}

/* Threads that pass the GIL around may each have been seen waiting for the other. */
static bool is_only_about_gil(const struct dump_thread *first)
{
	const struct dump_thread *member = first;

	while (member->lock == DUMP_GIL && member->holder != first)
		member = member->holder;
	return member->lock == DUMP_GIL;
}

/* A thread that waits for the GIL wakes every few milliseconds to ask for it. */
static const struct dump_thread *stuck_on(const struct dump_thread *thread)
{
	return thread->has_moved && thread->lock != DUMP_GIL ? NULL : thread->holder;
}

/* Each thread waits for one other at most, so a walk that meets its own trail has found a cycle. */
static bool find_cycles(struct dump *dump)
{
	struct dump_thread *threads = dump->threads.items;
	AUTO_FREE size_t *trails = calloc(dump->threads.count + 1, sizeof(*trails));

	for (size_t i = 0; trails && i < dump->threads.count; i++) {
		const struct dump_thread *at = &threads[i];

		for (; at && !trails[at - threads]; at = stuck_on(at))
			trails[at - threads] = i + 1;
		if (!at || trails[at - threads] != i + 1 || is_only_about_gil(at))
			continue;
		dump->deadlocks++;
		for (; !at->deadlock; at = at->holder)
			threads[at - threads].deadlock = dump->deadlocks;
	}
	return trails;
}

bool dump_find_holders(struct dump *dump)
{
	struct dump_thread *threads = dump->threads.items;
	struct search search = { .dump = dump };
	bool noted = true;

	for (size_t i = 0; noted && i < dump->threads.count; i++) {
		struct dump_thread *thread = &threads[i];
		uint32_t pid = thread->task.pid;

		noted = note(&search, BY_INNER_ID, pid, thread->task.inner_tid, thread) &&
			note(&search, BY_INNER_ID, 0, thread->task.inner_tid, thread) &&
			note(&search, BY_THREAD_POINTER, pid, thread->thread_pointer, thread) &&
			note(&search, BY_EXIT_FUTEX, pid, thread->exit_futex, thread);
	}
	for (size_t i = 0; noted && i < dump->threads.count; i++) {
		if (threads[i].futex.address)
			examine(&search, &threads[i]);
		if (threads[i].holder)
			threads[threads[i].holder - threads].is_awaited = true;
	}
	hash_map_clear(&search.threads);
	return noted && find_cycles(dump);
}
