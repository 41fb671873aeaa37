/*
 * One file of code: its identity, its layout and the addresses in it that have been seen. One
 * thread owns it; another may read the fields that never change, and make a symbol table from it.
 */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash_map.h"
#include "binary/convention.h"
#include "binary/debug_frame.h"
#include "binary/suspect.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdatomic.h>
#include <sys/stat.h>

struct binary_segment {
	uint64_t offset, size, address;
	bool executable;
};

struct binary {
	/* These never change. */
	char *path; /* as its first user named it */
	int fd;	    /* -1 for a file that could not be opened */
	struct stat status;
	char build_id[41]; /* in hexadecimal, or empty */
	uint64_t entry;
	uint64_t head_hash; /* of its first page if that holds a build ID, or else 0 */
	ARRAY(struct binary_segment) segments;
	const struct binary *packed_in; /* the file that it was unpacked from, or NULL */

	/* Its bytes are no longer those that were mapped, so nothing more is read from it. */
	atomic_bool changed;

	Elf *elf; /* NULL if it is not an ELF file for this machine */
	const uint8_t *bytes;
	Dwarf_CFI *cfi;
	struct debug_frame debug_frame;
	bool cfi_sought;
	enum convention convention;
	struct hash_map sites;	 /* by file offset */
	struct hash_map reaches; /* answers of inference_reach */
	struct arena arena;

	/* The cache's. */
	uint64_t key;
	unsigned users;
	uint64_t unused_since_ns;
	uint64_t sweep;
};

/* Takes `fd`, which may be -1. Fails only if memory runs out: other trouble leaves `elf` NULL. */
struct binary *binary_new(int fd, const char *path);
void binary_free(struct binary *binary);

/* Another handle on the file, for another thread. NULL if it cannot be read or has changed. */
Elf *binary_open_elf(struct binary *binary);

/* False, for good, once the file has been rewritten in place. Costs a system call. */
bool binary_is_intact(struct binary *binary);

/* Until suspect_leave, a crash or a hang of this thread is blamed on the file. */
void binary_enter_suspect(const struct binary *binary);

/* The same, with a guard (see guard.h). Leaving is false if the reads met a truncation. */
void binary_enter_guard(const struct binary *binary);
bool binary_leave_guard(struct binary *binary);

/* Each segment has its own distance between the two, and segments may share a page of the file. */
bool binary_code_address(const struct binary *binary, uint64_t offset, uint64_t *address);
bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset);

/* Copies bytes of the file. False if they are not all there. */
bool binary_read(struct binary *binary, uint64_t offset, void *bytes, size_t size);

/* Returns the section with this name if it has contents, or else NULL. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);
