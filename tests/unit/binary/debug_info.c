/* Reads this program's own DWARF, whole and damaged. */
#include "binary/image.h"

#include "binary/debug_info.h"
#include "binary/dwarf_file.h"

#include <fcntl.h>
#include <link.h>

static struct {
	uint64_t address;
	uint32_t inner_line, outer_line;
} place;

static atomic_uint_least64_t inflated;
static struct source source;

__attribute__((noinline)) static void note_caller(uint32_t line)
{
	place.address = (uintptr_t)__builtin_return_address(0) - 1 - _r_debug.r_map->l_addr;
	place.inner_line = line;
}

static inline __attribute__((always_inline)) void inner(uint32_t line)
{
	note_caller(__LINE__);
	place.outer_line = line;
}

__attribute__((noinline)) static void outer(void)
{
	inner(__LINE__);
}

static void find_nothing(void *context, const struct debug_link *link,
			 bool (*take)(void *taker, int fd, const char *path), void *taker)
{
	(void)context;
	(void)link;
	(void)take;
	(void)taker;
}

static struct debug_info *load(struct binary *binary)
{
	struct debug_info *info = debug_info_new(binary, &inflated);

	debug_info_load(info, &(struct debug_search){ find_nothing, NULL });
	return info;
}

static struct binary *open_self(void)
{
	outer();
	return binary_new(open("/proc/self/exe", O_RDONLY), "/self");
}

static void find(struct debug_info *info)
{
	source_clear(&source);
	debug_info_prepare(info, place.address);
	debug_info_find(info, place.address, NULL, &source);
	assert_in_range(source.count, 1, SOURCE_MOST_FRAMES);
}

TEST(inlined_call_has_its_name_and_both_lines)
{
	struct binary *binary = open_self();
	struct debug_info *info = load(binary);

	assert_false(debug_info_is_prepared(info, place.address));
	find(info);
	assert_true(debug_info_is_prepared(info, place.address));
	assert_int_equal(source.count, 2);
	assert_string_equal(source.frames[0].name, "outer");
	assert_int_equal(source.frames[0].line, place.outer_line);
	assert_string_equal(source.frames[1].name, "inner");
	assert_int_equal(source.frames[1].line, place.inner_line);
	assert_true(ends_with(source.frames[1].file, "/debug_info.c"));
	debug_info_free(info);
	binary_free(binary);
}

TEST(debug_file_that_is_truncated_in_use_is_dropped)
{
	struct binary *self = open_self(), *copy = open_bytes(self->bytes, self->status.st_size);
	struct debug_info *info = load(copy);

	find(info);
	assert_int_equal(ftruncate(copy->fd, 0), 0);
	find(info);
	assert_null(source.frames[0].name);
	debug_info_free(info);
	binary_free(copy);
	binary_free(self);
}

TEST(dwarf_that_would_inflate_past_the_limit_is_refused)
{
	static struct image image;
	const Elf64_Chdr header = { ELFCOMPRESS_ZLIB, 0, DWARF_MOST_INFLATED / 2 + 1, 1 };
	struct debug_info *info;
	struct binary *binary;

	image_start(&image);
	for (int i = 0; i < 2; i++)
		image_add(&image, i ? ".debug_info" : ".debug_line", SHT_PROGBITS, &header,
			  sizeof(header))
			->sh_flags = SHF_COMPRESSED;
	image_finish(&image);
	binary = open_bytes(image.bytes, image.size);
	info = load(binary);
	assert_true(debug_info_is_too_large(info));
	assert_int_equal(inflated, 0);
	debug_info_free(info);
	binary_free(binary);
}

TEST(damaged_dwarf_is_survived)
{
	static const char *const names[] = { ".debug_info", ".debug_abbrev", ".debug_line",
					     ".debug_rnglists", ".debug_line_str" };
	struct binary *self = open_self(), *copy = open_bytes(self->bytes, self->status.st_size);
	unsigned whole = 0, rounds = 3000;
	uint64_t seed = 1;

	for (unsigned i = 0; i < rounds; i++) {
		GElf_Shdr header;
		uint8_t bytes[4096];
		struct debug_info *info;
		struct binary *damaged;
		ssize_t size;

		if (!elf_find_section(self->elf, names[i % ARRAY_SIZE(names)], &header))
			continue;
		/* This file's unit comes first. */
		size = MIN(header.sh_size, i % 3 ? sizeof(bytes) : 64);
		memcpy(bytes, self->bytes + header.sh_offset, size);
		damage(bytes, size, &seed);
		assert_int_equal(pwrite(copy->fd, bytes, size, header.sh_offset), size);
		damaged = binary_new(dup(copy->fd), "/damaged");
		info = load(damaged);
		find(info);
		whole += source.count == 2;
		debug_info_free(info);
		binary_free(damaged);
		assert_int_equal(
			pwrite(copy->fd, self->bytes + header.sh_offset, size, header.sh_offset),
			size);
	}
	assert_in_range(whole, rounds / 10, rounds - rounds / 20);
	binary_free(copy);
	binary_free(self);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(inlined_call_has_its_name_and_both_lines),
		cmocka_unit_test(debug_file_that_is_truncated_in_use_is_dropped),
		cmocka_unit_test(dwarf_that_would_inflate_past_the_limit_is_refused),
		cmocka_unit_test(damaged_dwarf_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
