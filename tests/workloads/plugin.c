/* A library that spins in LEAF. Builds with names of one length have the same layout. */
#include "spin.h"

#ifndef LEAF
#define LEAF leaf
#endif

FRAME static void LEAF(double ms)
{
	spin(ms);
}

void plugin_run(double ms);

void plugin_run(double ms)
{
	LEAF(ms);
}
