#include "binary/suspect.h"

#include "base/clock.h"
#include "base/common.h"

/* A signal handler reads these, and they are about the process as a whole. */
static struct suspect_board *board;
static const struct set_aside *aside;
static size_t aside_count;
static _Thread_local struct suspect_slot *held;
static _Thread_local unsigned depth;
static _Thread_local bool slow;

void suspect_start(struct suspect_board *shared, const struct set_aside *list, size_t count)
{
	board = shared;
	aside = list;
	aside_count = count;
}

void suspect_take_time(void)
{
	slow = true;
}

static const char *end_of(const char *path)
{
	size_t length = strlen(path);

	return path + length - MIN(length, SUSPECT_PATH_SIZE - 1);
}

static uint64_t change_time_ns(const struct stat *status)
{
	return status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
}

void suspect_enter(uint64_t device, uint64_t inode, uint64_t changed_ns, const char *path)
{
	uint64_t turn;

	if (!board || depth++)
		return;
	turn = ++board->turns;
	for (size_t i = 0; !held && i < SUSPECT_SLOTS; i++)
		if (atomic_compare_exchange_strong(&board->slots[i].turn, &(uint64_t){ 0 }, turn))
			held = &board->slots[i];
	if (!held)
		return;
	held->slow = slow;
	held->file.device = device;
	held->file.inode = inode;
	held->file.changed_ns = changed_ns;
	path = end_of(path);
	memcpy(held->file.path, path, strlen(path) + 1);
}

void suspect_enter_open(const struct stat *status, const char *path)
{
	suspect_enter(status->st_dev, status->st_ino, change_time_ns(status), path);
}

void suspect_leave(void)
{
	if (!board || --depth || !held)
		return;
	held->turn = 0;
	held = NULL;
}

void suspect_confess(void)
{
	if (held)
		held->crashed = true;
	if (board)
		board->crashed = true;
}

/* A file has other devices in other containers, and overlayfs changes an inode's high bits. */
static bool matches(const struct suspect *file, uint64_t inode, uint64_t changed_ns,
		    const char *path)
{
	return (uint32_t)file->inode == (uint32_t)inode &&
	       (!file->changed_ns || file->changed_ns == changed_ns) &&
	       strcmp(file->path, end_of(path)) == 0;
}

bool suspect_is_set_aside(uint64_t device, uint64_t inode, uint64_t changed_ns, const char *path)
{
	for (size_t i = 0; i < aside_count; i++)
		if ((aside[i].whole_device ? aside[i].file.device == device
					   : matches(&aside[i].file, inode, changed_ns, path)) &&
		    clock_read_ns(CLOCK_MONOTONIC) < aside[i].until_ns)
			return true;
	return false;
}

bool suspect_is_open_set_aside(const struct stat *status, const char *path)
{
	return suspect_is_set_aside(status->st_dev, status->st_ino, change_time_ns(status), path);
}
