/* The perf events of one CPU: its timer, and the side band that announces mappings. */
#pragma once

#include "capture/event.h"

#include <linux/perf_event.h>

struct cpu {
	int side_band, timer; /* -1 while the CPU is offline */
	struct perf_event_mmap_page *page;
	size_t size;
	uint64_t position, limit;
	bool overflowed;   /* in this pass */
	uint64_t presumed; /* losses reported before the kernel has counted them */
	uint64_t enabled_ns;
};

#define CPU_CLOSED ((struct cpu){ .side_band = -1, .timer = -1 })

/*
 * Starts the side band, with fewer pages if locked memory is short, and prepares the timer.
 * Each mapping makes the side band readable, or if `frugal` only a good many do.
 * Returns -ENODEV if the CPU is offline, and -EMLINK if not even a few pages may be locked.
 */
int cpu_open(struct cpu *cpu, int number, size_t pages, uint32_t rate_hz, bool frugal, int program);
void cpu_close(struct cpu *cpu);

void cpu_run_timer(const struct cpu *cpu, bool run);

/* False if the CPU has been offline since the last call, which ends its events for good. */
bool cpu_is_alive(struct cpu *cpu);

/* Sets the limit of a pass at what has been written so far. */
void cpu_begin(struct cpu *cpu);

/* Gives the time of the next record, or false at the limit. */
bool cpu_peek(const struct cpu *cpu, uint64_t *time_ns);
void cpu_deliver(struct cpu *cpu, const struct capture_handler *handler);
