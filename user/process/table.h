/* The processes in scope, as they were at the time of the event in hand. */
#pragma once

#include "process/process.h"

struct process_table;

/* Any may be NULL. */
struct process_hooks {
	void (*file_seen)(void *owner, struct process *process, struct mapping *mapping);
	/* It exited or called exec. Its last samples may still come. */
	void (*ended)(void *owner, struct process *process);
	/* It is about to be freed. */
	void (*forgotten)(void *owner, struct process *process);
	/* Nothing maps the binary any more: see that it is freed. */
	void (*retire)(void *owner, struct binary *binary);
	void *owner;
};

/* With `all`, every process is in scope; otherwise, those that are added and their descendants. */
struct process_table *process_table_new(const struct process_hooks *hooks, bool all);
void process_table_free(struct process_table *table);

/* From now on a file is opened only when it is needed, and checked less often. */
void process_table_be_frugal(struct process_table *table);

/* The caller keeps the times in it up to date. */
struct process_context *process_table_context(struct process_table *table);

/* Adds a running process, if it is new. Its mappings are read by the scan, or when first needed. */
int process_table_add(struct process_table *table, uint32_t pid);

/* Reads the mappings of added processes for at most about this long. True if more are left. */
bool process_table_scan(struct process_table *table, uint64_t duration_ns);

/* The image that the kernel's stamp names. NULL only if memory runs out. */
struct process *process_table_get(struct process_table *table, const struct wire_task *task);

/* NULL if the image is not known. */
struct process *process_table_find(const struct process_table *table, const struct wire_task *task);

/* As process_table_get, but ready for unwinding from `address`. */
struct process *process_table_get_at(struct process_table *table, const struct wire_task *task,
				     uint64_t address);

void process_table_fork(struct process_table *table, const struct wire_fork *record);
void process_table_begin_exec(struct process_table *table, uint32_t pid);
void process_table_end_exec(struct process_table *table, const struct wire_exec *record);
void process_table_exit(struct process_table *table, const struct wire_exit *record);
void process_table_map(struct process_table *table, uint32_t pid,
		       const struct mapping_notice *notice);

/* Visits the latest image of each PID. */
void process_table_visit(struct process_table *table,
			 void (*visit)(void *context, struct process *process), void *context);

/* Announcements were missed. */
void process_table_distrust(struct process_table *table);

/* Forgets ended processes and lets go of files that nobody maps. Call it often. */
void process_table_expire(struct process_table *table);
