/*
 * Writing one recording after another with the same writer. Such a writer also stores when each
 * loss happened, and still gives out IDs after a failure, so that its users need not care.
 */
#pragma once

#include "profile/writer.h"

/* NULL if memory runs out. `path` may be NULL. Any other failure is kept for the first commit. */
struct profile_writer *profile_writer_new_part(const char *path,
					       const struct profile_header *header);

/*
 * Makes `writer` go on as `next`, in which none of its IDs hold. `next` becomes what the writer
 * was, for the functions below, and is then freed by the caller.
 */
void profile_writer_exchange(struct profile_writer *writer, struct profile_writer *next);

/* Changes with each exchange. */
uint32_t profile_writer_generation(const struct profile_writer *writer);

/* Each gives the ID that the same contents have now, and 0 for 0. */
uint32_t profile_writer_carry_frame(struct profile_writer *writer, struct profile_writer *earlier,
				    uint32_t frame);
uint32_t profile_writer_carry_stack(struct profile_writer *writer, struct profile_writer *earlier,
				    uint32_t stack);
uint32_t profile_writer_carry_device(struct profile_writer *writer,
				     const struct profile_writer *earlier, uint32_t device);
/* It takes its process and container from `sibling`, a thread of `writer`. */
uint32_t profile_writer_carry_thread(struct profile_writer *writer,
				     const struct profile_writer *earlier, uint32_t thread,
				     uint32_t sibling);

struct writer_load {
	uint64_t file_bytes, memory_bytes;
	bool misplaced; /* the file has been deleted or renamed */
};

struct writer_load profile_writer_load(struct profile_writer *writer);

/* What has been added, whether or not it could be stored. `losses` is by cause. */
uint64_t profile_writer_sample_count(const struct profile_writer *writer);
const uint64_t *profile_writer_loss_totals(const struct profile_writer *writer);

/* Folds the log of a killed recording into its file. -ENODATA if the file holds nothing at all. */
int profile_tidy(const char *path);
