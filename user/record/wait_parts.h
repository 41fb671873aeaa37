/* Splits a time off the CPU by state, and weighs the parts. */
#pragma once

#include "bpf/waits_wire.h"
#include "record/wait_message.h"

/* Fills `parts` with what was drawn and lies between the two times. Returns their number. */
uint32_t wait_parts(const struct wire_wait *wait, uint64_t from_ns, uint64_t to_ns,
		    struct profile_wait parts[WAIT_PARTS]);
