/* Usage: busy_bpf MS. Loads a BPF program named "busy", and spends the time inside it. */
#include "spin.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LENGTH = 4000
};

static struct bpf_insn code[LENGTH];
static char packet[64];

int main(int argc, char **argv)
{
	static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				       .insn_cnt = LENGTH,
				       .prog_name = "busy" },
			      run = { .test = { .data_size_in = sizeof(packet), .repeat = 1000 } };

	code[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV, .imm = 1 };
	for (int i = 1; i < LENGTH - 1; i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL, .imm = 3 };
	code[LENGTH - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t) "Dual MIT/GPL";
	run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	run.test.data_in = (uintptr_t)packet;
	for (double end = thread_ms() + strtod(argv[argc - 1], NULL); thread_ms() < end;) {
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0) {
			perror("bpf");
			return 1;
		}
	}
	return 0;
}
