/*
 * The device work of one process: joins the shim's batches to the launch stacks that BPF took, and
 * writes launches and operations. Everything the process sends is untrusted, and what it can make
 * a session hold is capped. Times are the kernel's stamps.
 */
#pragma once

#include "profile/writer.h"

struct gpu_session;

struct gpu_source {
	uint32_t pid; /* for messages */
	/* Returns the profile's thread for an ID in the process's own namespace; 0 asks for none.
	 */
	uint32_t (*find_thread)(void *context, uint32_t inner_tid);
	/* Tells the user something at once. The session also stores it as a note. */
	void (*warn)(void *context, const char *message);
	void *context;
};

/* How the session first heard from its shim. */
struct gpu_contact {
	uint64_t first_ns;  /* of the first batch, or 0 */
	uint64_t traced_ns; /* of the second, by which the back end has started, or 0 */
	bool is_late;	    /* the process may have done work before that */
};

struct gpu_session *gpu_session_new(struct profile_writer *writer, const struct gpu_source *source);
void gpu_session_free(struct gpu_session *session);

struct gpu_contact gpu_session_contact(const struct gpu_session *session);

/* The launch probe fired. It may be delivered twice. */
void gpu_session_add_stack(struct gpu_session *session, uint64_t time_ns, uint32_t correlation,
			   uint32_t thread, uint32_t stack);

/* The batch probe fired. `bytes` is aligned to 8. It may be delivered twice. */
void gpu_session_add_batch(struct gpu_session *session, uint64_t time_ns, const void *bytes,
			   size_t size);

/* Writes what has waited long enough, and forgets old launches. Called about once a second. */
void gpu_session_expire(struct gpu_session *session, uint64_t time_ns);

/* The writer has turned to a new file (see profile/rotation.h), as has the source's find_thread. */
void gpu_session_carry(struct gpu_session *session, struct profile_writer *earlier);

/* Writes all that is left. `exited` says that the process ended, not just the recording. */
void gpu_session_finish(struct gpu_session *session, uint64_t time_ns, bool exited);
