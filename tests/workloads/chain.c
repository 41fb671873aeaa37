/*
 * Usage: chain MS [NEXT_PROGRAM ARGUMENT...], or chain wait
 *
 * Spins in main > outer > LEAF. Tests build it with many linkers, C libraries and names for LEAF.
 */
#include "spin.h"

#include <unistd.h>

#ifndef LEAF
#define LEAF leaf
#endif

#ifdef FAR_LEAF
__attribute__((section("far_text")))
#endif
FRAME void
LEAF(double ms)
{
	spin(ms);
}

FRAME static void outer(double ms)
{
	LEAF(ms);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	while (strcmp(argv[1], "wait") == 0 && await_order())
		outer(200);
	outer(strtod(argv[1], NULL));
	return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
