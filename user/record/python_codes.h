/* The code objects that the BPF programs have sent, by key. Those that go unused are let go. */
#pragma once

#include "bpf/python_wire.h"
#include "record/outbox.h"
#include "unwind/python_merge.h"

struct python_codes;

/* `forget` asks for a code object to be sent again, should it be seen. */
struct python_codes *python_codes_new(struct outbox *outbox,
				      void (*forget)(void *context, uint64_t key), void *context);
void python_codes_free(struct python_codes *codes);

void python_codes_add(struct python_codes *codes, const struct wire_python_text *text);

/* What it points to lasts until the messages in the outbox, and the next one, are stored. */
struct python_frame python_codes_resolve(struct python_codes *codes,
					 const struct wire_python_frame *frame);

/* Call it often, between events. */
void python_codes_expire(struct python_codes *codes);
