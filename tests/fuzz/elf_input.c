#include "elf_input.h"

#include "base/common.h"

#include <assert.h>
#include <sys/mman.h>

enum {
	WINDOW = 32
};

void __asan_poison_memory_region(const volatile void *start, size_t size);
void __asan_unpoison_memory_region(const volatile void *start, size_t size);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

static size_t slack(size_t size)
{
	return -size % getpagesize();
}

struct binary *elf_input_open(const uint8_t *bytes, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	struct binary *binary;

	assert(write(fd, bytes, size) == (ssize_t)size);
	binary = binary_new(fd, "/input");
	assert(binary);
	if (binary->bytes)
		__asan_poison_memory_region(binary->bytes + size, slack(size));
	return binary;
}

void elf_input_close(struct binary *binary)
{
	size_t size = binary->status.st_size;

	if (binary->bytes)
		__asan_unpoison_memory_region(binary->bytes + size, slack(size));
	binary_free(binary);
}

/* A file is full of offsets, which a change of its length spoils, so most changes are in place. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed)
{
	if (size < WINDOW || size > most || seed % 16 == 0)
		return LLVMFuzzerMutate(bytes, size, most);
	LLVMFuzzerMutate(bytes + seed / 16 % (size - WINDOW + 1), WINDOW, WINDOW);
	return size;
}
