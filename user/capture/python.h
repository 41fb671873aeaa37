/* Tells the BPF programs where interpreters are, and which code objects to send again. */
#pragma once

#include "bpf/python_wire.h"
#include "capture/capture.h"

/* For one image of a running process. */
void capture_set_interpreter(struct capture *capture, uint32_t pid,
			     const struct wire_interpreter *interpreter);

void capture_remove_interpreter(struct capture *capture, uint32_t pid);

/* For each process that starts this program from now on. `program` is from a struct wire_exec. */
void capture_set_program(struct capture *capture, uint64_t program,
			 const struct wire_interpreter *interpreter);

void capture_forget_code(struct capture *capture, uint64_t key);
