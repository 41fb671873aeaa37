/* A writer's insides, shared by the files that implement writer.h and rotation.h. */
#pragma once

#include "base/interner.h"
#include "profile/stack_tree.h"
#include "profile/store.h"
#include "profile/writer.h"

/* What rows are interned by. The second text follows the first at once. */
struct writer_key {
	uint32_t numbers[3], first_size;
	char texts[];
};

struct loss_span_row {
	uint32_t id;
	uint64_t start_ns, count;
};

struct profile_writer {
	struct store store;
	struct {
		sqlite3_stmt *header, *progress, *pages, *loss_span, *gap, *label, *loss, *note,
			*module, *frame, *process, *thread, *device, *metric, *replacement,
			*container, *waker;
	} statements;
	struct store_batch nodes, samples, waits, launches, operations, weighted;

	struct interner modules, frames, threads, devices, notes;
	struct hash_map containers; /* a key to 32 bits of a digest of the texts, and the ID */
	ARRAY(char) key;
	struct stack_tree tree;
	struct hash_map stacks;	   /* 64 bits of a fingerprint to 32 more, and the ID */
	ARRAY(uint32_t) last_path; /* the nodes of the last new stack, root first */
	uint32_t process_count, launch_count, metric_count;
	uint64_t wait_count;

	uint64_t start_ns;
	uint64_t losses[LOSS_CAUSES]; /* since the last commit */

	/* Of a writer that goes on from file to file: see rotation.h. */
	bool is_part;
	uint32_t generation;
	uint64_t sample_count, loss_totals[LOSS_CAUSES], interned_bytes;
	uint64_t committed_ns;
	struct loss_span_row loss_spans[LOSS_CAUSES]; /* the latest of each cause */
	uint32_t loss_span_count;
	struct interner own_contents;
	struct hash_map own_frames; /* to an ID in `own_contents` */
	struct hash_map carried_frames, carried_stacks;
};

/* Stores when the losses since the last commit happened. */
void writer_date_losses(struct profile_writer *writer, uint64_t time_ns);
