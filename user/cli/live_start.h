/* What `dump` and `top` do before they start. */
#pragma once

#include "cli/target.h"

#include <signal.h>

/*
 * Without the privileges, runs the same arguments again through sudo, and does not return.
 * With them, checks that the target's PIDs exist.
 */
int live_start(char **argv, const struct target *target, struct error *error);

/* As temporary_make, but in memory where it can be: these recordings are small and short-lived. */
int live_make_temporary(char **folder, char **path, struct error *error);

/* The signals by which people and systems end a program, but for those that we were told to ignore.
 */
void live_list_ending_signals(sigset_t *signals);
bool live_has_pending(const sigset_t *signals);
