/*
 * Which processes run CPython, and where it is in them. The collector says so for each process, but
 * a short one is gone by then: so it also says so for each program, and exec and fork pass that on.
 */
#pragma once

#include "bpf/python_wire.h"
#include "bpf/tasks.h"

#define PYTHON_MOST_LIBRARIES 64
/* A program that loaded the interpreter once may never do so again. */
#define PYTHON_MOST_SEARCHES 256

/* A process is still sampled after its exit is announced, so the collector removes entries. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u32);
	__type(value, struct wire_interpreter);
} interpreters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 2048);
	__type(key, __u64);
	__type(value, struct wire_interpreter);
} known_programs SEC(".maps");

/* The heads of the loader's records, as <link.h> has them. */
struct loader_debug {
	__u64 version, first_library;
};

struct loader_library {
	__u64 base, name, dynamic, next;
};

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* 0 if it cannot be read. */
static __noinline __u64 read_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline __u64 program_key(struct task_struct *task)
{
	struct inode *inode = task->mm->exe_file->f_inode;

	return mix(mix(mix(mix(0, inode->i_ino), inode->i_sb->s_dev), inode->i_generation),
		   inode->i_size);
}

static __always_inline void python_fork(struct task_struct *child, __u32 pid, __u32 parent_pid)
{
	struct wire_interpreter *parent;

	if (child->pid != child->tgid)
		return;
	parent = bpf_map_lookup_elem(&interpreters, &parent_pid);
	if (parent)
		bpf_map_update_elem(&interpreters, &pid, parent, BPF_ANY);
	else
		bpf_map_delete_elem(&interpreters, &pid);
}

/* Returns whether the program is new to us, so that the collector should look at it soon. */
static __always_inline bool python_exec(struct task_struct *task, __u32 pid, __u64 program)
{
	struct wire_interpreter *known = bpf_map_lookup_elem(&known_programs, &program);
	struct wire_interpreter entry = { 0 };

	if (!known)
		bpf_map_update_elem(&known_programs, &program, &entry, BPF_NOEXIST);
	if (!known || !known->runtime) {
		bpf_map_delete_elem(&interpreters, &pid);
		return !known;
	}
	entry = *known;
	entry.start_stack = task->mm->start_stack;
	entry.base += task->mm->start_code;
	if (entry.dynamic)
		entry.debug_slot += task->mm->start_code;
	bpf_map_update_elem(&interpreters, &pid, &entry, BPF_ANY);
	return false;
}

/* Looks for a shared interpreter among the libraries loaded so far. */
__noinline int python_locate(struct wire_interpreter *interpreter)
{
	struct loader_library library;

	if (!interpreter || interpreter->searches >= PYTHON_MOST_SEARCHES)
		return false;
	interpreter->searches++;
	library.next = read_word(interpreter->debug_slot);
	if (library.next)
		library.next = read_word(library.next +
					 __builtin_offsetof(struct loader_debug, first_library));
#pragma clang loop unroll(disable)
	for (int i = 0; i < PYTHON_MOST_LIBRARIES && library.next; i++) {
		bpf_probe_read_user(&library, sizeof(library), (void *)library.next);
		if (library.dynamic - library.base == interpreter->dynamic) {
			interpreter->base = library.base;
			barrier();
			interpreter->debug_slot = 0;
			return true;
		}
	}
	return false;
}

/* NULL unless the task's process is known to run an interpreter that can be read. */
static __always_inline struct wire_interpreter *python_interpreter(struct task_struct *task,
								   __u32 pid)
{
	struct wire_interpreter *interpreter = bpf_map_lookup_elem(&interpreters, &pid);

	if (!interpreter || interpreter->start_stack != task->mm->start_stack ||
	    (interpreter->debug_slot && !python_locate(interpreter)))
		return NULL;
	return interpreter;
}
