/*
 * Names one process's generated code. The JVM lists its code only at exit or when asked, so a frame
 * with no name yet is stored as [anon] and renamed later. It belongs to the storing thread.
 */
#pragma once

#include "profile/writer.h"
#include "record/message.h"

struct jit_names;

struct jit_names *jit_names_new(struct profile_writer *writer);

/* Names what it still can, counts the rest and says which flags were missing. Accepts NULL. */
void jit_names_finish(struct jit_names *names);

/* Takes the message's descriptor. */
void jit_names_update(struct jit_names *names, const struct perf_map_message *message);

uint32_t jit_names_frame(struct jit_names *names, uint64_t address, uint64_t time_ns);

/*
 * Tells of a stack through generated code: whether it was cut or had to be guessed, and whether it
 * shows V8's interpreter in place of a function.
 */
void jit_names_count_stack(struct jit_names *names, bool broken, bool interpreted);

/* The same at the end of a file, after which it can go on in the next. */
void jit_names_settle(struct jit_names *names);
