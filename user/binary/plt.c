#include "binary/plt.h"

#include "base/common.h"
#include "binary/binary.h"

enum {
	STUB_SIZE = 16,
	SHORT_STUB_SIZE = 8,
	JUMP_SIZE = 6,
	MOST_SLOTS = 1 << 20,
};

static void add_slot(struct plt *plt, const GElf_Rela *relocation, Elf_Data *symbols,
		     const Elf_Data *names)
{
	unsigned type = GELF_R_TYPE(relocation->r_info);
	struct plt_target target = { 0 };
	GElf_Sym symbol;

	if (type == R_X86_64_IRELATIVE) {
		target.resolver = relocation->r_addend;
	} else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) && names &&
		   names->d_buf && gelf_getsym(symbols, GELF_R_SYM(relocation->r_info), &symbol) &&
		   symbol.st_name < names->d_size) {
		target.name = (const char *)names->d_buf + symbol.st_name;
		target.most = names->d_size - symbol.st_name;
	} else {
		return;
	}
	if (array_push(&plt->targets, target))
		ranges_add(&plt->slots, relocation->r_offset, 1, plt->targets.count - 1);
}

static void read_slots(struct plt *plt, Elf *elf, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, name, &header);
	Elf_Scn *table = section ? elf_getscn(elf, header.sh_link) : NULL;
	Elf_Data *relocations = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
	Elf_Data *names = gelf_getshdr(table, &header)
				  ? elf_getdata(elf_getscn(elf, header.sh_link), NULL)
				  : NULL;
	GElf_Rela relocation;

	for (int i = 0;
	     plt->targets.count < MOST_SLOTS && gelf_getrela(relocations, i, &relocation); i++)
		add_slot(plt, &relocation, symbols, names);
}

static void read_tables(struct plt *plt, Elf *elf)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		GElf_Shdr header;
		Elf_Scn *section = elf_find_section(elf, names[i], &header);

		if (section)
			ranges_add(&plt->sections, header.sh_addr, header.sh_size,
				   elf_ndxscn(section));
	}
	if (!ranges_sort(&plt->sections))
		ranges_clear(&plt->sections);
	plt->read = true;
}

/* The slot that the stub at `start` jumps through, or 0. Linkers differ in what comes first. */
static uint64_t slot_of(const Elf_Data *code, uint64_t section_start, size_t start)
{
	const uint8_t *bytes = code->d_buf;
	size_t at = start, end = MIN(start + STUB_SIZE, code->d_size);
	int32_t distance;

	if (at + 4 <= end && memcmp(bytes + at, "\xf3\x0f\x1e\xfa", 4) == 0) /* endbr64 */
		at += 4;
	if (at + 6 <= end && memcmp(bytes + at, "\x41\xbb", 2) == 0) /* mov $index, %r11d */
		at += 6;
	if (at < end && bytes[at] == 0xf2) /* bnd */
		at++;
	if (at + JUMP_SIZE > end || memcmp(bytes + at, "\xff\x25", 2) != 0)
		return 0;
	memcpy(&distance, bytes + at + 2, sizeof(distance));
	return section_start + at + JUMP_SIZE + distance;
}

static bool find_target(const struct plt *plt, uint64_t slot, struct plt_target *target)
{
	const struct range *range = ranges_before(&plt->slots, slot);

	if (!range || range->start != slot)
		return false;
	*target = plt->targets.items[range->value];
	return true;
}

bool plt_find(struct plt *plt, Elf *elf, uint64_t address, struct plt_target *target)
{
	const struct range *section;
	const Elf_Data *code;

	if (!plt->read)
		read_tables(plt, elf);
	section = ranges_before(&plt->sections, address);
	if (!section || address - section->start >= section->size)
		return false;
	if (!plt->slots_read) {
		read_slots(plt, elf, ".rela.plt");
		read_slots(plt, elf, ".rela.dyn");
		if (!ranges_sort(&plt->slots))
			ranges_clear(&plt->slots);
		plt->slots_read = true;
	}
	*target = (struct plt_target){ 0 };
	code = elf_rawdata(elf_getscn(elf, section->value), NULL);
	for (size_t size = SHORT_STUB_SIZE; code && code->d_buf && size <= STUB_SIZE; size *= 2) {
		size_t start = (address - section->start) / size * size;

		if (find_target(plt, slot_of(code, section->start, start), target))
			break;
	}
	return true;
}

void plt_clear(struct plt *plt)
{
	ranges_clear(&plt->sections);
	ranges_clear(&plt->slots);
	free(plt->targets.items);
	*plt = (struct plt){ 0 };
}
