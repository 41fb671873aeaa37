/* Reading clocks, and durations as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Reads `10` (seconds), `2.5s`, `500ms`, `20us`, `2m`, `1h` or `7d`, up to 100 years. */
bool duration_parse(const char *text, uint64_t *duration_ns);
