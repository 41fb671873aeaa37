#include "binary/dwarf_file.h"

#include "base/common.h"

#include <endian.h>
#include <limits.h>

/* Locations, macros and the like are a third of a debug file, and of no use for names. */
static bool is_needed(const char *name)
{
	static const char *const needed[] = { "info",	     "abbrev", "line",	 "line_str", "str",
					      "str_offsets", "addr",   "ranges", "rnglists" };
	const char *kind = starts_with(name, ".debug_")	   ? name + strlen(".debug_")
			   : starts_with(name, ".zdebug_") ? name + strlen(".zdebug_")
							   : "";

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (strcmp(kind, needed[i]) == 0)
			return true;
	return false;
}

static uint64_t inflated_size(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
	GElf_Chdr compression;
	const Elf_Data *data;
	uint64_t size;

	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &compression) ? compression.ch_size : 0;
	data = starts_with(name, ".zdebug_") ? elf_rawdata(section, NULL) : NULL;
	if (!data || !data->d_buf || data->d_size < strlen("ZLIB") + sizeof(size))
		return 0;
	memcpy(&size, (const char *)data->d_buf + strlen("ZLIB"), sizeof(size));
	return be64toh(size);
}

/* A path, a NUL and a build ID. */
static void read_supplement(struct dwarf_file *file)
{
	struct dwarf_supplement *supplement = &file->supplement;
	GElf_Shdr header;
	Elf_Data *data =
		elf_rawdata(elf_find_section(file->elf, ".gnu_debugaltlink", &header), NULL);
	const uint8_t *bytes = data ? data->d_buf : NULL;
	size_t length = bytes ? strnlen((const char *)bytes, MIN(data->d_size, PATH_MAX)) : 0;

	if (!length || length == PATH_MAX || length + 1 >= data->d_size)
		return;
	supplement->path = strndup((const char *)bytes, length);
	for (size_t i = 0; i < MIN(data->d_size - length - 1, sizeof(supplement->build_id) / 2);
	     i++)
		snprintf(supplement->build_id + 2 * i, 3, "%02x", bytes[length + 1 + i]);
}

/*
 * libdw passes over a section with no contents. That keeps it from following .gnu_debugaltlink,
 * which may name any path, a FIFO's included. Only our copy of the headers changes.
 */
static int hide_sections(struct dwarf_file *file, uint64_t most_inflated)
{
	bool has_any = false;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) != 0)
		return -ENOENT;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;
		const char *name;
		uint64_t size;

		if (!gelf_getshdr(section, &header))
			return -ENOENT;
		if (header.sh_type == SHT_NOBITS)
			continue;
		name = elf_strptr(file->elf, names, header.sh_name);
		if (name && is_needed(name)) {
			size = inflated_size(section, &header, name);
			if (size > most_inflated - file->inflated)
				return -E2BIG;
			file->inflated += size;
			has_any = true;
		} else if (elf_ndxscn(section) != names) {
			header.sh_type = SHT_NOBITS;
			if (!gelf_update_shdr(section, &header))
				return -ENOENT;
		} else if (name && strstr(name, "debug")) {
			return -ENOENT;
		}
	}
	return has_any ? 0 : -ENOENT;
}

/* libdw 0.188 hands out a section's last string even if it does not end. */
static void end_at_nul(Elf *elf, const char *kind)
{
	for (int packed = 0; packed < 2; packed++) {
		const char *last;
		GElf_Shdr header;
		Elf_Data *data;
		char name[32];

		snprintf(name, sizeof(name), ".%sdebug_%s", packed ? "z" : "", kind);
		data = elf_getdata(elf_find_section(elf, name, &header), NULL);
		if (!data || !data->d_buf)
			continue;
		last = memrchr(data->d_buf, 0, data->d_size);
		data->d_size = last ? last + 1 - (const char *)data->d_buf : 0;
	}
}

static Elf_Data *find_line_tables(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".debug_line", &header);

	return elf_getdata(section ? section : elf_find_section(elf, ".zdebug_line", &header),
			   NULL);
}

int dwarf_file_open(struct dwarf_file *file, struct binary *binary, uint64_t most_inflated)
{
	int result = -ENOENT;

	*file = (struct dwarf_file){ .binary = binary, .elf = binary_open_elf(binary) };
	if (file->elf) {
		read_supplement(file);
		result = hide_sections(file, most_inflated);
	}
	if (!result && !(file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)))
		result = -ENOENT;
	if (result) {
		dwarf_file_close(file);
		return result;
	}
	file->line_tables = find_line_tables(file->elf);
	end_at_nul(file->elf, "info");
	end_at_nul(file->elf, "str");
	end_at_nul(file->elf, "line_str");
	return 0;
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	free(file->supplement.path);
	*file = (struct dwarf_file){ 0 };
}
