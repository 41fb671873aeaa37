/* Sums idle time by part and by stack, and picks the few stacks that explain the most of it. */
#pragma once

#include "gpu/verdict.h"

/* Fills the verdict's figures of what the filters kept. False if memory runs out. */
bool causes_find(const struct profile *profile, struct verdict *verdict);
