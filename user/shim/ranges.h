/*
 * The named ranges that are open on one thread, outermost first. Pushed ranges nest within their
 * domain. Started ranges belong to the thread that started them, and any thread may end them.
 * Everything else is for the owning thread alone. A zeroed list is empty.
 */
#pragma once

#include "bpf/batch.h"
#include "shim/libc.h"

#define RANGES_TEXT_SIZE 4096
#define RANGES_NAME_MOST 255

struct range {
	const void *domain;
	uint16_t size; /* of its text, with the NUL */
	int16_t cell;  /* of a started range; -1 for a pushed one */
};

struct ranges {
	uint32_t count, text_size;
	uint32_t excess; /* pushes that did not fit, and whose pops are still to come */
	uint32_t serial;
	bool changed;
	_Atomic bool some_ended;
	struct range open[BATCH_RANGES_MOST];
	_Atomic uint32_t cells[BATCH_RANGES_MOST]; /* a started range's serial, until it ends */
	char text[RANGES_TEXT_SIZE];
};

/* These return the level of nesting within the domain. Popping with nothing pushed gives -1. */
int ranges_push(struct ranges *ranges, const void *domain, const char *prefix, const char *name);
int ranges_pop(struct ranges *ranges, const void *domain);

/* Returns a ticket of 40 bits, or 0 if the range does not fit. */
uint64_t ranges_start(struct ranges *ranges, const char *prefix, const char *name);
void ranges_end(struct ranges *ranges, uint64_t ticket);

/* Removes the ranges that have been ended. */
void ranges_sweep(struct ranges *ranges);

/* Empties the list for another thread. Old tickets stay harmless. */
void ranges_clear(struct ranges *ranges);
