#include "binary/lookup.h"

#include "base/common.h"

enum {
	MOST_SEARCHED = 200000,
	GNU_HASH_HEAD_WORDS = 4,
};

struct symbol_table {
	Elf_Data *entries, *names;
	size_t count;
};

static Elf_Data *find_data(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == type) {
			Elf_Data *data = elf_getdata(section, NULL);

			return data && data->d_buf ? data : NULL;
		}
	}
	return NULL;
}

static bool open_table(Elf *elf, GElf_Word type, struct symbol_table *table)
{
	GElf_Shdr header;

	table->entries = find_data(elf, type, &header);
	if (!table->entries)
		return false;
	table->names = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
	table->count = table->entries->d_size / sizeof(Elf64_Sym);
	return table->names && table->names->d_buf;
}

static bool holds_at(const Elf_Data *names, size_t offset, const char *text, size_t size)
{
	return offset < names->d_size && size <= names->d_size - offset &&
	       memcmp((const char *)names->d_buf + offset, text, size) == 0;
}

static bool defines(const struct symbol_table *table, size_t index, const char *name,
		    GElf_Sym *symbol)
{
	return index < table->count && gelf_getsym(table->entries, (int)index, symbol) &&
	       symbol->st_shndx != SHN_UNDEF &&
	       holds_at(table->names, symbol->st_name, name, strlen(name) + 1);
}

static bool search_all(const struct symbol_table *table, const char *name, GElf_Sym *symbol)
{
	if (table->count > MOST_SEARCHED)
		return false;
	for (size_t i = 0; i < table->count; i++)
		if (defines(table, i, name, symbol))
			return true;
	return false;
}

/* After the head come a filter of 64-bit words, the buckets, and a chain word for each symbol. */
static bool search_hashed(const struct symbol_table *table, const Elf_Data *hashes,
			  const char *name, GElf_Sym *symbol)
{
	const uint32_t *words = hashes->d_buf;
	size_t count = hashes->d_size / sizeof(*words), buckets, chains;
	uint32_t hash = elf_gnu_hash(name);

	if (count < GNU_HASH_HEAD_WORDS || !words[0])
		return false;
	buckets = GNU_HASH_HEAD_WORDS + 2 * (size_t)words[2];
	chains = buckets + words[0];
	if (chains > count)
		return false;
	for (size_t i = words[buckets + hash % words[0]];
	     i >= words[1] && chains + i - words[1] < count; i++) {
		uint32_t link = words[chains + i - words[1]];

		if ((link | 1) == (hash | 1) && defines(table, i, name, symbol))
			return true;
		if (link & 1)
			break;
	}
	return false;
}

static struct lookup_links read_links(Elf *elf, const char *prefix)
{
	struct lookup_links links = { 0 };
	GElf_Shdr header;
	GElf_Ehdr file;
	GElf_Dyn entry;
	Elf_Data *data = find_data(elf, SHT_DYNAMIC, &header);
	Elf_Data *names = data ? elf_getdata(elf_getscn(elf, header.sh_link), NULL) : NULL;

	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_DEBUG)
			links.debug_slot =
				header.sh_addr + i * sizeof(Elf64_Dyn) + offsetof(Elf64_Dyn, d_un);
		if (entry.d_tag == DT_NEEDED && prefix && names && names->d_buf)
			links.needs |= holds_at(names, entry.d_un.d_val, prefix, strlen(prefix));
	}
	links.dynamic = data ? header.sh_addr : 0;
	links.is_program = links.debug_slot || (gelf_getehdr(elf, &file) && file.e_type == ET_EXEC);
	return links;
}

static bool search(Elf *elf, const char *name, GElf_Sym *symbol)
{
	struct symbol_table table;
	GElf_Shdr header;
	Elf_Data *hashes = find_data(elf, SHT_GNU_HASH, &header);

	if (open_table(elf, SHT_DYNSYM, &table) &&
	    (hashes ? search_hashed(&table, hashes, name, symbol)
		    : search_all(&table, name, symbol)))
		return true;
	return read_links(elf, NULL).is_program && open_table(elf, SHT_SYMTAB, &table) &&
	       search_all(&table, name, symbol);
}

static bool is_readable(const struct binary *binary)
{
	return binary->elf && !binary->changed && gelf_getclass(binary->elf) == ELFCLASS64;
}

bool lookup_symbol(struct binary *binary, const char *name, struct lookup_symbol *symbol)
{
	GElf_Sym entry;
	bool found;

	if (!is_readable(binary))
		return false;
	binary_enter_guard(binary);
	found = search(binary->elf, name, &entry);
	if (!binary_leave_guard(binary) || !found)
		return false;
	*symbol = (struct lookup_symbol){ entry.st_value, entry.st_size };
	return true;
}

struct lookup_links lookup_links(struct binary *binary, const char *library_prefix)
{
	struct lookup_links links;

	if (!is_readable(binary))
		return (struct lookup_links){ 0 };
	binary_enter_guard(binary);
	links = read_links(binary->elf, library_prefix);
	return binary_leave_guard(binary) ? links : (struct lookup_links){ 0 };
}
