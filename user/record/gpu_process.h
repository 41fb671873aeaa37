/* The storing thread's side of a process with a shim: its sessions, and who its threads are. */
#pragma once

#include "bpf/batch.h"
#include "profile/writer.h"
#include "record/place_rows.h"
#include "record/voice.h"

struct gpu_process;

/* `subject` has its ID. It and `voice` outlive the result. */
struct gpu_process *gpu_process_new(struct profile_writer *writer, struct place_rows *places,
				    const struct subject *subject, const struct voice *voice);
void gpu_process_free(struct gpu_process *process);

/* A process may have a shim for each back end, and each numbers its own batches and launches. */
struct gpu_session *gpu_process_session(const struct gpu_process *process,
					enum batch_backend backend);

/* A shim knows threads only by their IDs in its own namespace. */
void gpu_process_see_thread(struct gpu_process *process, const struct wire_task *task);
void gpu_process_end_thread(struct gpu_process *process, uint32_t inner_tid, uint64_t time_ns);

/* A shim has started during the recording. Time until it traces is counted as a loss. */
void gpu_process_see_shim_start(struct gpu_process *process, uint32_t inner_tid, uint64_t time_ns);

/* As gpu_session_finish. */
void gpu_process_finish(struct gpu_process *process, uint64_t time_ns, bool exited);

/* The writer has turned to a new file, in which the subject has its ID. */
void gpu_process_carry(struct gpu_process *process, struct profile_writer *earlier);

/* Call about once a second. */
void gpu_process_expire(struct gpu_process *process, uint64_t time_ns);
