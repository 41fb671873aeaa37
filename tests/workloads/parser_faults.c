/*
 * Preloaded into an agent, it gives libelf a flaw that a file's name sets off: "crashes", "dies",
 * "hangs", or "pries", which says on standard error what a parser that had been taken over could
 * do.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <limits.h>
#include <linux/bpf.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void tell(const char *action, long result)
{
	dprintf(STDERR_FILENO, "tried %s: %s\n", action, result < 0 ? "refused" : "done");
}

/* Anyone may use what is in the file's folder, so only the confinement can refuse. */
static void pry(char *path)
{
	char *name = strrchr(path, '/') + 1;
	long child;

	memcpy(name, "text", sizeof("text"));
	tell("stat", access(path, R_OK | W_OK));
	tell("read", open(path, O_RDONLY));
	tell("write", open(path, O_WRONLY));
	tell("delete", unlink(path));
	memcpy(name, "new", sizeof("new"));
	tell("create", open(path, O_RDONLY | O_CREAT, 0600));
	tell("socket", socket(AF_INET, SOCK_STREAM, 0));
	tell("local_socket", socket(AF_UNIX, SOCK_STREAM, 0));
	tell("code", (long)mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	tell("signal", kill(getpid(), SIGCONT));
	tell("signal_on_input", fcntl(STDIN_FILENO, F_SETOWN, getpid()));
	tell("bpf", syscall(SYS_bpf, BPF_MAP_CREATE, NULL, 0) < 0 && errno == ENOSYS ? -1 : 0);
	if ((child = fork()) == 0)
		_exit(0);
	tell("fork", child);
	tell("exec", execl("/bin/true", "true", NULL));
}

Elf *elf_begin(int fd, Elf_Cmd command, Elf *parent)
{
	Elf *(*real)(int, Elf_Cmd, Elf *) = dlsym(RTLD_NEXT, "elf_begin");
	char link[32], path[PATH_MAX] = "";
	const char *name;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	name = readlink(link, path, sizeof(path) - 1) > 0 ? strrchr(path, '/') : NULL;
	if (name && strstr(name, "crashes"))
		raise(SIGSEGV);
	if (name && strstr(name, "dies"))
		raise(SIGKILL);
	while (name && strstr(name, "hangs"))
		pause();
	if (name && strstr(name, "pries"))
		pry(path);
	return real(fd, command, parent);
}
