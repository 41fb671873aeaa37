/*
 * Usage: inlined MS
 *
 * Spins in main > outer > middle > inner, of which the last two are inlined. Tests find the line of
 * each call by its comment.
 */
#include "spin.h"

static inline __attribute__((always_inline)) void inner(double ms)
{
	spin(ms); /* in inner */
}

static inline __attribute__((always_inline)) void middle(double ms)
{
	inner(ms); /* in middle */
}

FRAME static void outer(double ms)
{
	middle(ms); /* in outer */
}

int main(int argc, char **argv)
{
	outer(argc > 1 ? strtod(argv[1], NULL) : 0); /* in main */
	return 0;
}
