/* Built without CFI: each sample meets a new address, far from its function's return. */
#include "../spin.h"

FRAME static void straight(void)
{
	__asm__ volatile(".rept 1000000\n imul %%rax, %%rax\n .endr" ::: "rax");
}

int main(void)
{
	while (thread_ms() < 700)
		straight();
	return 0;
}
