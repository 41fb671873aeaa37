/* Spins for 150 ms in the stub that leads to strlen, by making it lead to itself. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static void leave(int number)
{
	_exit(number != SIGVTALRM);
}

int main(void)
{
	int32_t distance;
	char *stub, *jump;

	__asm__("lea strlen@plt(%%rip), %0" : "=r"(stub));
	jump = memmem(stub, 16, "\xff\x25", 2);
	memcpy(&distance, jump + 2, sizeof(distance));
	*(char **)(jump + 6 + distance) = stub;
	signal(SIGVTALRM, leave);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 150000 }, NULL);
	((void (*)(void))stub)();
	return 1;
}
