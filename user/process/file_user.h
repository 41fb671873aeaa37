/* Lets root work on a user's files with that user's rights, which NFS may insist on. */
#pragma once

#include <sys/fsuid.h>
#include <unistd.h>

struct file_user {
	uid_t uid; /* 0 changes nothing */
	gid_t gid;
};

/* Both affect only the calling thread. */
static inline void file_user_enter(struct file_user user)
{
	if (user.uid) {
		setfsgid(user.gid);
		setfsuid(user.uid);
	}
}

static inline void file_user_leave(struct file_user user)
{
	if (user.uid) {
		setfsuid(geteuid());
		setfsgid(getegid());
	}
}
