/*
 * Puts each device operation under a launch stack.
 *
 * An operation whose launch was sampled keeps that stack. Each other one borrows the stack of a
 * sampled launch of its process and class, so that a stack's share of the unsampled time follows
 * its duration x (1 - p) / p. Durations are never changed, so totals stay exact.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Sets `stack` and `estimated` in every operation. Call it before any filter. */
int gpu_attribute(struct profile *profile, struct error *error);
