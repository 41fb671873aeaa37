/* Finds the interpreter in each process that has one, and tells the BPF programs where it is. */
#pragma once

#include "capture/capture.h"
#include "process/python_build.h"
#include "record/outbox.h"

struct python_watch;

struct python_place {
	struct python_build *build; /* NULL if the process has no interpreter that can be read */
	uint64_t base;		    /* what was added to the addresses in its file */
};

struct python_watch *python_watch_new(struct capture *capture, struct outbox *outbox);
void python_watch_free(struct python_watch *watch);

void python_watch_see_file(struct python_watch *watch, struct process *process,
			   struct mapping *mapping);
void python_watch_see_exec(struct python_watch *watch, struct process *process,
			   const struct wire_exec *record);
void python_watch_forget_process(struct python_watch *watch, const struct process *process);
void python_watch_forget_binary(struct python_watch *watch, const struct binary *binary);

struct python_place python_watch_find(struct python_watch *watch, struct process *process);

/* For when a snapshot shows that the programs do not know the place. */
void python_watch_repeat(struct python_watch *watch, struct process *process);

/* A new program is about to load an interpreter, and will run Python within milliseconds. */
bool python_watch_is_expecting(const struct python_watch *watch);
