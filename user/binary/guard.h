/*
 * Survives a file that is truncated while we have it mapped. Between entering and leaving, a page
 * that has gone reads as zeros instead of raising SIGBUS.
 */
#pragma once

#include <stdbool.h>

/* Guards nest. */
void guard_enter(void);

/* False if a page was missing, in which case what was read means nothing. */
bool guard_leave(void);
