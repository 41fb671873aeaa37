/*
 * Usage: phases FIRST-MS SECOND-MS
 *
 * Spends that much CPU time in main > first and in main > second, by turns, so that whatever
 * disturbs the sampling disturbs both alike.
 */
#include "spin.h"

enum {
	TURNS = 10
};

FRAME static void first(double ms)
{
	spin(ms);
}

FRAME static void second(double ms)
{
	spin(ms);
}

int main(int argc, char **argv)
{
	for (int turn = 0; turn < TURNS && argc == 3; turn++) {
		first(strtod(argv[1], NULL) / TURNS);
		second(strtod(argv[2], NULL) / TURNS);
	}
	return argc == 3 ? 0 : 2;
}
