/*
 * The launches of one process, by correlation id. One launch may give any number of operations, in
 * any order, with nothing to mark the last, and ids wrap. So launches are forgotten only by age, or
 * for want of room: soon once a plain launch's work has come, and otherwise after ten minutes.
 */
#pragma once

#include "base/hash_map.h"
#include "bpf/batch.h"
#include "gpu/queue.h"
#include "profile/writer.h"

#define LAUNCHES_RECENT_MOST (1 << 14)
#define LAUNCHES_AWAITED_MOST (3 << 16)
#define LAUNCHES_STACKS_MOST (1 << 16)

struct known_launch {
	uint64_t time_ns; /* when we learned of it */
	uint32_t correlation;
	union {
		uint32_t id; /* in the profile; 0 if it was written only to an earlier file */
		uint32_t alias_of;
	};
	uint32_t thread, stack;
	/* The rest of its row, in case its work comes after a rotation. */
	uint64_t start_ns;
	uint32_t duration_ns, launch_class, ranges;
	float probability;
	uint8_t flags; /* enum batch_launch_flag */
	bool is_alias, has_work;
};

struct launch_table {
	struct queue queue;
	struct hash_map numbers; /* from a correlation id to the number in the queue, plus one */
};

struct launches {
	struct profile_writer *writer;
	struct launch_table stacks, recent, awaited;
};

void launches_init(struct launches *launches, struct profile_writer *writer);
void launches_clear(struct launches *launches);

/* Keeps a stack until its launch is added. */
void launches_add_stack(struct launches *launches, uint64_t time_ns, uint32_t correlation,
			uint32_t thread, uint32_t stack);

/* Writes a launch. If its stack has come, the kernel's word on the thread replaces the shim's. */
void launches_add(struct launches *launches, uint64_t time_ns, struct profile_launch launch,
		  uint8_t flags);
void launches_add_alias(struct launches *launches, uint64_t time_ns, uint32_t alias,
			uint32_t correlation);

/* Fills in an operation's launch and thread. False if the id is not known. */
bool launches_match(struct launches *launches, uint32_t correlation,
		    struct profile_operation *operation);

/* The same for a launch whose stack has come, but whose record never will. */
bool launches_match_stack(struct launches *launches, uint64_t time_ns, uint32_t correlation,
			  struct profile_operation *operation);

void launches_expire(struct launches *launches, uint64_t time_ns);

/* The writer has turned to a new file. `sibling` is any thread of the process there. */
void launches_carry(struct launches *launches, struct profile_writer *earlier, uint32_t sibling);

/* Counts as lost the work of the launches that were known by `time_ns` and still have none. */
void launches_count_workless(const struct launches *launches, uint64_t time_ns);
