/*
 * Says which files are being read, in memory that a supervisor shares, so that after a crash or a
 * hang it knows which to set aside. With no supervisor all of this does nothing.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
	SUSPECT_SLOTS = 8,
	SUSPECT_PATH_SIZE = 256,
};

struct suspect {
	uint64_t device, inode;
	uint64_t changed_ns;	      /* its ctime; 0 before it has been opened */
	char path[SUSPECT_PATH_SIZE]; /* or the end of it */
};

struct suspect_slot {
	_Atomic uint64_t turn; /* 0 while it is free, and never the same twice */
	uint32_t slow;	       /* its thread has long jobs, and nothing waits for them */
	uint32_t crashed;
	struct suspect file;
};

struct suspect_board {
	_Atomic uint64_t turns;
	uint32_t crashed; /* some thread has, perhaps one that had no slot */
	struct suspect_slot slots[SUSPECT_SLOTS];
};

struct set_aside {
	struct suspect file;
	bool whole_device;
	uint64_t until_ns; /* on CLOCK_MONOTONIC */
};

/* For the whole process, before it has threads. Both must outlast it. */
void suspect_start(struct suspect_board *board, const struct set_aside *list, size_t count);

/* Marks the calling thread as slow. */
void suspect_take_time(void);

/* These nest, and the outermost file is the suspect. */
void suspect_enter(uint64_t device, uint64_t inode, uint64_t changed_ns, const char *path);
void suspect_enter_open(const struct stat *status, const char *path);
void suspect_leave(void);

/* For a signal handler: this thread is the one that has crashed. */
void suspect_confess(void);

bool suspect_is_set_aside(uint64_t device, uint64_t inode, uint64_t changed_ns, const char *path);
bool suspect_is_open_set_aside(const struct stat *status, const char *path);
