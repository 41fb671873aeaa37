/* Register facts of x86-64, for the BPF programs and the unwinder. */
#pragma once

#include <linux/types.h>

#define MACHINE_PAGE 4096

/* A function may keep data this far below the stack pointer, and an epilogue's CFI points there. */
#define MACHINE_RED_ZONE 128

/* The kernel's pt_regs, whose layout is part of its ABI. */
struct machine_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

#define MACHINE_FIRST_ARGUMENT(registers) ((registers)->di)
#define MACHINE_SECOND_ARGUMENT(registers) ((registers)->si)
#define MACHINE_IS_32_BIT(registers) (((registers)->cs & 0xffff) == 0x23)
#define MACHINE_IS_KERNEL(address) ((__s64)(address) < 0)

/* glibc and musl both put a thread's control block a little above the top of its stack. */
#define MACHINE_THREAD_POINTER(task) ((task)->thread.fsbase)

/* Where a Go program keeps its pointer to the goroutine that runs. */
#define MACHINE_GO_ROUTINE_SLOT(task) (MACHINE_THREAD_POINTER(task) - 8)
