/* The kernel's registers under DWARF's numbers. */
#include "unwind/cursor.h"

void cursor_start(struct cursor *cursor, const struct wire_snapshot *snapshot)
{
	const struct machine_registers *from = &snapshot->registers;

	*cursor = (struct cursor){
		.snapshot = snapshot,
		.values = { from->ax, from->dx, from->cx, from->bx, from->si, from->di, from->bp,
			    from->sp, from->r8, from->r9, from->r10, from->r11, from->r12,
			    from->r13, from->r14, from->r15, from->ip },
		.known = (1U << REGISTERS) - 1,
		/* In a system call the PC is past the instruction, which may end its function. */
		.exact = !snapshot->kernel_address || (int64_t)from->orig_ax < 0 ||
			 from->cx != from->ip,
	};
}
