/*
 * Steps that need privileges. Ordinarily each is a plain call. A process that has given up its
 * privileges has them carried out by a broker, a fork of itself that kept them.
 *
 * That process parses other people's files, so an operation must distrust its request and the
 * descriptor that it is given, and must hand back no more than a profiler needs.
 */
#pragma once

#include "base/common.h"

enum {
	PRIVILEGED_MOST_REQUEST = 8 << 10,
	PRIVILEGED_MOST_REPLY = 64 << 10,
};

struct privileged_io {
	int given; /* lent to the operation; 0 or -1 for none */
	int fd;	   /* that it hands back; -1 for none */
	void *bytes;
	size_t room, size; /* at `bytes`; and how much of that the operation has filled */
};

struct privileged_operation {
	int (*run)(const void *request, struct privileged_io *io);
	size_t request_size;
};

/* `function` takes a `const type *` and an io, and returns 0 or more, or a negative errno. */
#define PRIVILEGED_OPERATION(name, function, type)                                                 \
	_Static_assert(sizeof(type) <= PRIVILEGED_MOST_REQUEST, "the request is too large");       \
	static int name##_run(const void *request, struct privileged_io *io)                       \
	{                                                                                          \
		return function((const type *)request, io);                                        \
	}                                                                                          \
	static const struct privileged_operation name = { name##_run, sizeof(type) };              \
	static const struct privileged_operation *const name##_entry                               \
		__attribute__((used, section("privileged_operations"))) = &name

/* Whether an array in a request holds a string. */
#define PRIVILEGED_IS_TEXT(array) (memchr(array, '\0', sizeof(array)) != NULL)

/* Returns what the operation does. Any thread may call it, and none waits for another. */
int privileged_call(const struct privileged_operation *operation, const void *request,
		    struct privileged_io *io);

/* For an operation that hands back only a descriptor: returns that, or a negative errno. */
int privileged_open(const struct privileged_operation *operation, const void *request, int given);

/* For an operation's last line: hands back `fd`, or errno if it is negative. */
static inline int privileged_hand_back(struct privileged_io *io, int fd)
{
	io->fd = fd;
	return fd < 0 ? -errno : 0;
}

/* Whether calls from this process go to a broker. */
bool privileged_is_remote(void);

/* In a broker, the process that it serves. Elsewhere 0. */
pid_t privileged_client(void);

/* No pointer in a request can be trusted: in a broker this gives its `context`, else `own`. */
void *privileged_context(void *own);

/*
 * Forks the broker, which ends with this process, and returns its PID or a negative errno. There
 * must be no other thread yet. Operations see this process's memory as it is now.
 */
pid_t privileged_start_broker(void *context);
