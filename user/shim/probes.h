/* The shim's side of the USDT probes, which are its only contact with a collector. */
#pragma once

#include "bpf/probes.h"
#include "shim/libc.h"

bool probes_are_attached(void);

/* The number that the collector has spelled with the semaphores of the stacks probes. */
unsigned probes_stacks_request(void);

void probes_fire_launch(uint32_t correlation);
void probes_fire_batch(const void *batch, size_t size);
