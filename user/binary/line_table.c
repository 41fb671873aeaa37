#include "binary/line_table.h"

#include "base/common.h"
#include "binary/source.h"

enum {
	MOST_SCRATCH_ROWS = 1 << 15
};

/* In place of a file's number, where a sequence of rows ends. */
#define NO_CODE UINT32_MAX

static void close_scratch(struct line_reader *reader)
{
	dwarf_end(reader->scratch);
	reader->scratch = NULL;
	reader->rows = 0;
}

void line_reader_clear(struct line_reader *reader)
{
	close_scratch(reader);
	interner_clear(&reader->paths);
}

static bool find_in_scratch(struct line_reader *reader, Dwarf_Die *unit, Dwarf_Die *found)
{
	Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);

	if (!reader->scratch)
		reader->scratch = dwarf_begin_elf(dwarf_getelf(dwarf), DWARF_C_READ, NULL);
	if (!reader->scratch)
		return false;
	dwarf_setalt(reader->scratch, dwarf_getalt(dwarf));
	return dwarf_offdie(reader->scratch, dwarf_dieoffset(unit), found);
}

/* Returns the bytes that the reader's paths grew by. */
static size_t copy_files(struct line_table *table, struct line_reader *reader, Dwarf_Die *unit)
{
	size_t count, grown = 0;
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, &count) != 0 || !array_reserve(&table->files, count))
		return 0;
	for (size_t i = 0; i < count; i++) {
		const char *path = dwarf_filesrc(files, i, NULL, NULL) ?: "";
		size_t size = strnlen(path, SOURCE_LONGEST_TEXT);
		bool added = false;

		table->files.items[table->files.count++] =
			interner_add(&reader->paths, path, size, &added);
		grown += added ? size : 0;
	}
	return grown;
}

static struct range read_row(Dwarf_Line *line)
{
	Dwarf_Addr address = 0;
	Dwarf_Files *files;
	bool ends = false;
	size_t file = 0;
	int number = 0;

	dwarf_lineaddr(line, &address);
	dwarf_lineendsequence(line, &ends);
	dwarf_line_file(line, &files, &file);
	dwarf_lineno(line, &number);
	return (struct range){ address, ends ? NO_CODE : file, number };
}

/* They come sorted. Of those at one address the last counts, and only changes are kept. */
static void copy_rows(struct line_table *table, Dwarf_Lines *lines, size_t count)
{
	struct range *rows = reallocarray(NULL, count, sizeof(*rows));
	size_t kept = 0;

	for (size_t i = 0; rows && i < count; i++) {
		struct range row = read_row(dwarf_onesrcline(lines, i));

		kept -= kept && rows[kept - 1].start == row.start;
		if (!kept || rows[kept - 1].size != row.size || rows[kept - 1].value != row.value)
			rows[kept++] = row;
	}
	table->rows.list.items = kept ? reallocarray(rows, kept, sizeof(*rows)) ?: rows : rows;
	table->rows.list.count = table->rows.list.capacity = kept;
}

size_t line_table_read(struct line_table *table, struct line_reader *reader, Dwarf_Die *unit)
{
	size_t count = 0, size = 0;
	Dwarf_Lines *lines;
	Dwarf_Die entry;

	if (find_in_scratch(reader, unit, &entry) &&
	    dwarf_getsrclines(&entry, &lines, &count) == 0) {
		size = copy_files(table, reader, &entry);
		copy_rows(table, lines, count);
	}
	reader->rows += count + table->files.count;
	if (reader->rows > MOST_SCRATCH_ROWS)
		close_scratch(reader);
	return size + table->rows.list.capacity * sizeof(struct range) +
	       table->files.capacity * sizeof(uint32_t);
}

void line_table_clear(struct line_table *table)
{
	ranges_clear(&table->rows);
	free(table->files.items);
}

const char *line_table_file(const struct line_table *table, const struct line_reader *reader,
			    uint64_t number)
{
	uint32_t path = number < table->files.count ? table->files.items[number] : 0;

	return path ? interner_get(&reader->paths, path) : NULL;
}

bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
		     uint32_t *line)
{
	const struct range *row = ranges_before(&table->rows, address);

	if (!row || row->size == NO_CODE)
		return false;
	*file = row->size;
	*line = row->value;
	return true;
}
