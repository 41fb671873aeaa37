/* The names of kernel code, which changes as modules and BPF programs come and go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel_symbols;

struct kernel_symbol {
	const char *name;
	const char *module; /* "kernel", "bpf" or a module's name */
};

/* `folder` holds `kallsyms` and `modules`. They are read when a name is first asked for. */
struct kernel_symbols *kernel_symbols_new(const char *folder);
void kernel_symbols_free(struct kernel_symbols *symbols);

/* The texts are valid until the next call. */
bool kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *symbol);

/* Whether the address is in the kernel's own text, whose names never change. */
bool kernel_symbols_is_fixed(const struct kernel_symbols *symbols, uint64_t address);

/* Whether the kernel shows us zeros for addresses. */
bool kernel_symbols_are_hidden(const struct kernel_symbols *symbols);

/* The kernel announced generated code, or with a NULL name, its end. */
void kernel_symbols_announce(struct kernel_symbols *symbols, uint64_t address, uint32_t size,
			     const char *name);

/* Modules are not announced. True if they have changed, so that earlier answers may be wrong. */
bool kernel_symbols_check_modules(struct kernel_symbols *symbols);
