#include "agent/blame.h"

#include "base/clock.h"
#include "base/common.h"

#include <sys/sysmacros.h>

/* A hang may be the fault of a server or of a starved machine, and so a file gets another try. */
#define FIRST_TERM_NS (600 * NS_PER_SECOND)
#define LONGEST_TERM_NS (86400 * NS_PER_SECOND)

static bool is_same(const struct set_aside *a, const struct set_aside *b)
{
	if (a->whole_device || b->whole_device)
		return a->whole_device == b->whole_device && a->file.device == b->file.device;
	return a->file.inode == b->file.inode && a->file.changed_ns == b->file.changed_ns &&
	       strcmp(a->file.path, b->file.path) == 0;
}

static size_t find_place(struct blame *blame, const struct set_aside *entry)
{
	size_t soonest = 0;

	for (size_t i = 0; i < blame->count; i++) {
		if (is_same(&blame->files[i], entry))
			return i;
		if (blame->files[i].until_ns < blame->files[soonest].until_ns)
			soonest = i;
	}
	if (blame->count < BLAME_MOST_FILES)
		soonest = blame->count++;
	blame->reasons[soonest].times = 0;
	return soonest;
}

/* Network and FUSE mounts have no block device. One that has stopped would hang on every file. */
static bool is_on_hung_mount(const struct blame *blame, const struct suspect *file)
{
	for (size_t i = 0; file->device && !major(file->device) && i < blame->count; i++)
		if (blame->reasons[i].cause == BLAME_HANG &&
		    blame->files[i].file.device == file->device &&
		    blame->files[i].file.inode != file->inode)
			return true;
	return false;
}

static void add(struct blame *blame, const struct suspect *file, enum blame_cause cause,
		uint64_t now_ns)
{
	struct set_aside entry = { .file = *file };
	uint64_t term_ns = LONGEST_TERM_NS;
	size_t index;

	entry.file.path[SUSPECT_PATH_SIZE - 1] = '\0';
	if (cause == BLAME_HANG) {
		/* To learn its ctime is to ask the file system again. */
		entry.file.changed_ns = 0;
		entry.whole_device = is_on_hung_mount(blame, &entry.file);
	}
	index = find_place(blame, &entry);
	if (cause != BLAME_CRASH)
		term_ns = MIN(term_ns, FIRST_TERM_NS << 2 * MIN(blame->reasons[index].times, 4));
	entry.until_ns = now_ns + term_ns;
	blame->files[index] = entry;
	blame->reasons[index] =
		(struct blame_reason){ cause, blame->reasons[index].times + 1, true };
}

bool blame_look(struct blame *blame, const struct suspect_board *board, uint64_t now_ns)
{
	bool hung = false;

	for (size_t i = 0; i < SUSPECT_SLOTS; i++) {
		const struct suspect_slot *slot = &board->slots[i];
		uint64_t turn = slot->turn;

		blame->looks[i] = turn && turn == blame->turns[i] ? blame->looks[i] + 1 : 0;
		blame->turns[i] = turn;
		if (!hung &&
		    blame->looks[i] >= (slot->slow ? BLAME_SLOW_PATIENCE : BLAME_PATIENCE)) {
			add(blame, &slot->file, BLAME_HANG, now_ns);
			hung = true;
		}
	}
	return hung;
}

void blame_death(struct blame *blame, const struct suspect_board *board, uint64_t now_ns)
{
	bool confessed = board->crashed;

	for (size_t i = 0; i < SUSPECT_SLOTS; i++) {
		const struct suspect_slot *slot = &board->slots[i];

		if (slot->turn && (slot->crashed || !confessed))
			add(blame, &slot->file, confessed ? BLAME_CRASH : BLAME_DEATH, now_ns);
	}
}

void blame_restart(struct blame *blame)
{
	memset(blame->turns, 0, sizeof(blame->turns));
}

size_t blame_count(const struct blame *blame, uint64_t now_ns)
{
	size_t count = 0;

	for (size_t i = 0; i < blame->count; i++)
		count += blame->files[i].until_ns > now_ns;
	return count;
}

void blame_describe(const struct blame *blame, size_t index, char note[BLAME_NOTE_SIZE])
{
	static const char *const causes[] = {
		[BLAME_CRASH] = "it crashed the worker",
		[BLAME_HANG] = "reading it hung the worker",
		[BLAME_DEATH] = "the worker died while reading it",
	};
	const struct set_aside *entry = &blame->files[index];

	snprintf(note, BLAME_NOTE_SIZE,
		 "%s is set aside%s, since %s. Its code has no names, and "
		 "stacks may be cut there.",
		 entry->file.path, entry->whole_device ? " with its whole file system" : "",
		 causes[blame->reasons[index].cause]);
}
