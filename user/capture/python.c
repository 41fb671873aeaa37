#include "capture/python.h"

#include <bpf/bpf.h>
#include <programs.skel.h>

void capture_set_interpreter(struct capture *capture, uint32_t pid,
			     const struct wire_interpreter *interpreter)
{
	bpf_map_update_elem(bpf_map__fd(capture_programs(capture)->maps.interpreters), &pid,
			    interpreter, BPF_ANY);
}

void capture_remove_interpreter(struct capture *capture, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(capture_programs(capture)->maps.interpreters), &pid);
}

void capture_set_program(struct capture *capture, uint64_t program,
			 const struct wire_interpreter *interpreter)
{
	bpf_map_update_elem(bpf_map__fd(capture_programs(capture)->maps.known_programs), &program,
			    interpreter, BPF_ANY);
}

void capture_forget_code(struct capture *capture, uint64_t key)
{
	__u64 *slot = &capture_programs(capture)->bss->python_sent[key % WIRE_PYTHON_SLOTS];
	__u64 expected = key;

	__atomic_compare_exchange_n(slot, &expected, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
