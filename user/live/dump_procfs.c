/*
 * The dump of last resort. A process that hangs with its address space locked, or with its files on
 * a dead mount, hangs whoever reads those. Its threads' `stat` and `stack` can still be read.
 */
#include "live/dump.h"

#include "base/clock.h"
#include "base/text.h"

#include <fcntl.h>

enum {
	FILE_MOST = 1 << 16
};

struct reading {
	struct dump *dump;
	struct hash_map frames; /* by the address of the name */
	struct hash_map stacks; /* by parent and frame */
};

static char *read_file(uint32_t pid, uint32_t tid, const char *name)
{
	char path[80];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", pid, tid, name);
	return procfs_read(AT_FDCWD, path, FILE_MOST, NULL);
}

static const char *state_of(char letter)
{
	static const char letters[] = "SDTtXZP";
	const char *found = strchr(letters, letter);

	if (letter == 'I')
		return dump_state_name(WIRE_STATE_NO_LOAD, false);
	return dump_state_name(found ? 1u << (found - letters) : 0, !found);
}

/* Returns false if memory runs out. */
static bool call(struct reading *reading, uint32_t *stack, const char *function, size_t size)
{
	struct profile *profile = reading->dump->profile;
	const char *name = profile_text(profile, function, size);
	uint64_t frame = hash_map_get(&reading->frames, (uintptr_t)name), key;

	if (!frame) {
		frame = profile->frames.count;
		if (!name ||
		    !array_push(&profile->frames,
				(struct profile_frame){ .kind = FRAME_KERNEL, .name = name }) ||
		    !hash_map_put(&reading->frames, (uintptr_t)name, frame))
			return false;
	}
	key = (uint64_t)*stack << 32 | frame;
	if (!hash_map_get(&reading->stacks, key) &&
	    (!hash_map_put(&reading->stacks, key, profile->stacks.count) ||
	     !array_push(&profile->stacks, (struct stack_node){ *stack, frame })))
		return false;
	*stack = hash_map_get(&reading->stacks, key);
	return true;
}

/* Its lines are like "[<0>] do_nanosleep+0x69/0x170", innermost first. It takes CAP_SYS_ADMIN. */
static bool read_stack(struct reading *reading, struct dump_thread *thread)
{
	AUTO_FREE char *text = read_file(thread->task.pid, thread->task.tid, "stack");

	if (!text) {
		text = read_file(thread->task.pid, thread->task.tid, "wchan");
		return !text || !text[0] || text[0] == '0' ||
		       call(reading, &thread->stack, text, strlen(text));
	}
	for (char *mark; (mark = strrchr(text, '>')); *mark = '\0') {
		const char *name = mark + strspn(mark, ">] ");

		if (!call(reading, &thread->stack, name, strcspn(name, "+\n")))
			return false;
	}
	return true;
}

/* Returns the letter of its state, or 0 if it has ended. */
static char read_name(uint32_t pid, uint32_t tid, char name[WIRE_NAME_SIZE])
{
	AUTO_FREE char *text = read_file(pid, tid, "stat");
	const char *start = text ? strchr(text, '(') : NULL,
		   *end = text ? strrchr(text, ')') : NULL;

	if (!start || !end || !end[1])
		return 0;
	snprintf(name, WIRE_NAME_SIZE, "%.*s", (int)(end - start - 1), start + 1);
	text_sanitize(name);
	return end[2];
}

static bool read_process(struct reading *reading, uint32_t pid)
{
	struct wire_task process = { .pid = pid };
	struct id_list tids = { 0 };
	bool has_room = true;

	read_name(pid, pid, process.process_name);
	procfs_list_threads(pid, &tids);
	for (size_t i = 0; has_room && i < tids.ids.count; i++) {
		struct dump_thread thread = { .task = process };
		char letter = read_name(pid, tids.ids.items[i], thread.task.name);

		thread.task.tid = tids.ids.items[i];
		thread.state = state_of(letter);
		if (letter)
			has_room = read_stack(reading, &thread) &&
				   array_push(&reading->dump->threads, thread);
	}
	free(tids.ids.items);
	return has_room;
}

int dump_collect_from_procfs(struct dump *dump, const struct id_list *pids, struct error *error)
{
	struct reading reading = { .dump = dump };
	bool has_room = (dump->profile = profile_new());

	dump->kernel_only = true;
	dump->wall_ns = clock_read_ns(CLOCK_REALTIME);
	for (size_t i = 0; has_room && i < pids->ids.count; i++)
		if (pids->ids.items[i] != (uint32_t)getpid())
			has_room = read_process(&reading, pids->ids.items[i]);
	hash_map_clear(&reading.frames);
	hash_map_clear(&reading.stacks);
	return has_room ? 0 : error_no_memory(error);
}
