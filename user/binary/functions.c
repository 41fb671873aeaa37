/* libdw gives the span of one row of CFI but not of its function, so read the entries' heads. */
#include "binary/functions.h"

#include "base/common.h"
#include "binary/binary.h"

#include <dwarf.h>

/* Every current toolchain gives an entry's start as four bytes, relative to their own place. */
static bool has_usual_encoding(const Dwarf_CIE *cie)
{
	const char *letters = cie->augmentation, *encoding = strchr(letters, 'R');
	size_t size = cie->augmentation_data_size;

	/* Of the letters that may follow R, none has data. */
	return letters[0] == 'z' && encoding && !strpbrk(encoding, "PL") && size &&
	       cie->augmentation_data[size - 1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

void functions_read(Elf *elf, struct ranges *functions)
{
	const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
	struct hash_map usual_cies = { 0 };
	Dwarf_CFI_Entry entry;
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	if (!identity || !data || !data->d_buf)
		return;
	for (Dwarf_Off offset = 0, next;
	     dwarf_next_cfi(identity, data, true, offset, &next, &entry) == 0; offset = next) {
		int32_t head[2];

		if (dwarf_cfi_cie_p(&entry)) {
			if (has_usual_encoding(&entry.cie))
				hash_map_put(&usual_cies, offset, true);
		} else if (hash_map_get(&usual_cies, entry.fde.CIE_pointer) &&
			   entry.fde.end - entry.fde.start >= (ptrdiff_t)sizeof(head)) {
			uint64_t place =
				header.sh_addr + (entry.fde.start - (uint8_t *)data->d_buf);

			memcpy(head, entry.fde.start, sizeof(head));
			ranges_add(functions, place + head[0], (uint32_t)head[1], 0);
		}
	}
	hash_map_clear(&usual_cies);
	if (!ranges_sort(functions))
		ranges_clear(functions);
}
