/* odd_frames(call, ms) calls call(ms) through frames that only full CFI can cross. */

	.macro begin name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
	.endm

	.macro finish name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text

/* The frame address is counted from r13, which the callees save and overwrite. */
	begin odd_frames
	push %r13
	.cfi_def_cfa_offset 16
	.cfi_offset r13, -16
	mov %rsp, %r13
	.cfi_def_cfa_register r13
	sub $512, %rsp
	call odd_expression
	mov %r13, %rsp
	pop %r13
	.cfi_def_cfa rsp, 8
	ret
	finish odd_frames

/* The stack is realigned, and the frame address is *(rsp + 8) + 2 * 8. */
	begin odd_expression
	push %r13
	.cfi_def_cfa_offset 16
	.cfi_offset r13, -16
	mov %rsp, %rax
	.cfi_def_cfa_register rax
	xor %r13d, %r13d
	and $-64, %rsp
	push %rax
	push %rax
	.cfi_escape 0x0f, 7, 0x77, 8, 0x06, 0x32, 0x38, 0x1e, 0x22
	call odd_return_register
	mov 8(%rsp), %rsp
	.cfi_def_cfa rsp, 16
	pop %r13
	.cfi_def_cfa_offset 8
	ret
	finish odd_expression

/* The return address is kept in rbx, and rbx where the return address was. */
	begin odd_return_register
	xchg %rbx, (%rsp)
	.cfi_register rip, rbx
	.cfi_offset rbx, -8
	sub $8, %rsp
	.cfi_def_cfa_offset 16
	mov %rdi, %rax
	mov %rsi, %rdi
	call *%rax
	add $8, %rsp
	.cfi_def_cfa_offset 8
	xchg %rbx, (%rsp)
	.cfi_offset rip, -8
	.cfi_same_value rbx
	ret
	finish odd_return_register

	.section .note.GNU-stack, "", @progbits
