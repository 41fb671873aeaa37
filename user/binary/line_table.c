#include "binary/line_table.h"

#include "base/common.h"

#include <dwarf.h>

enum {
	/* A byte can make a row, whose array may have just doubled, and is copied to be sorted. */
	ROW_COST = 3 * sizeof(struct range),
	/* libdw's, for a file whose entry is a few bytes of the header. */
	HEADER_BYTE_COST = 32,
};

/* In place of a file's number, where a sequence of rows ends. */
#define NO_CODE UINT32_MAX

/* Past the end, everything reads as 0. */
struct input {
	const uint8_t *at, *end;
};

struct program {
	size_t offset, length_size, header_size; /* the header includes the length */
	uint8_t step, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts;
	struct input code;
};

static uint64_t read_fixed(struct input *input, size_t size)
{
	uint64_t value = 0;

	size = MIN(size, (size_t)(input->end - input->at));
	memcpy(&value, input->at, MIN(size, sizeof(value)));
	input->at += size;
	return value;
}

static uint64_t read_leb128(struct input *input, bool is_signed)
{
	uint64_t value = 0, byte, shift = 0;

	do {
		byte = read_fixed(input, 1);
		value |= shift < 64 ? (byte & 0x7f) << shift : 0;
		shift += 7;
	} while (byte & 0x80);
	return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

static struct input take(struct input *input, uint64_t size)
{
	const uint8_t *start = input->at;

	read_fixed(input, size);
	return (struct input){ start, input->at };
}

static bool find_program(Dwarf_Die *unit, const Elf_Data *section, struct program *program)
{
	struct input input, header;
	Dwarf_Attribute attribute;
	uint64_t length, version;
	const uint8_t *start;
	Dwarf_Word offset;

	if (!section || !section->d_buf ||
	    dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
	    offset >= section->d_size)
		return false;
	start = (const uint8_t *)section->d_buf + offset;
	input = (struct input){ start, start + (section->d_size - offset) };
	length = read_fixed(&input, 4);
	*program =
		(struct program){ .offset = offset, .length_size = length == UINT32_MAX ? 8 : 4 };
	input = take(&input, length == UINT32_MAX ? read_fixed(&input, 8) : length);
	version = read_fixed(&input, 2);
	read_fixed(&input, version >= 5 ? 2 : 0);
	header = take(&input, read_fixed(&input, program->length_size));
	program->header_size = header.end - start;
	program->code = input;

	program->step = read_fixed(&header, 1);
	read_fixed(&header, version >= 4 ? 2 : 1);
	program->line_base = (int8_t)read_fixed(&header, 1);
	program->line_range = read_fixed(&header, 1);
	program->opcode_base = read_fixed(&header, 1);
	program->operand_counts = header.at;
	return version >= 2 && version <= 5 && program->line_range && program->opcode_base &&
	       header.end - header.at >= program->opcode_base - 1;
}

uint64_t line_table_cost(Dwarf_Die *unit, const Elf_Data *section)
{
	struct program program;

	if (!find_program(unit, section, &program))
		return 0;
	return (program.code.end - program.code.at) * ROW_COST +
	       program.header_size * HEADER_BYTE_COST;
}

/* Before 0.191 libdw reads the rows along with the files, so it is shown a table that has none. */
static void read_files(struct line_table *table, Dwarf_Die *unit, Elf_Data *section,
		       const struct program *program)
{
	size_t length_end = program->length_size == 8 ? 12 : 4;
	uint64_t length = program->header_size - length_end;
	const Elf_Data whole = *section;

	table->header = malloc(program->header_size);
	if (!table->header)
		return;
	table->header_size = program->header_size;
	memcpy(table->header, (const char *)whole.d_buf + program->offset, program->header_size);
	memcpy(table->header + length_end - program->length_size, &length, program->length_size);
	section->d_buf = (void *)((uintptr_t)table->header - program->offset);
	section->d_size = program->offset + program->header_size;
	if (dwarf_getsrcfiles(unit, &table->files, &table->file_count) != 0)
		table->file_count = 0;
	*section = whole;
}

/* Of the rows at one address the last counts, and only changes are kept. */
static bool add_row(struct ranges *rows, size_t first, struct range row)
{
	const struct range *items = rows->list.items;
	size_t count = rows->list.count;

	count -= count > first && items[count - 1].start == row.start;
	rows->list.count = count;
	return (count > first && items[count - 1].size == row.size &&
		items[count - 1].value == row.value) ||
	       array_push(&rows->list, row);
}

/* Runs an opcode that is not special. True if it makes a row. */
static bool run_opcode(struct program *program, uint8_t opcode, struct range *row)
{
	struct input *code = &program->code, extended;

	switch (opcode) {
	case 0:
		extended = take(code, read_leb128(code, false));
		opcode = read_fixed(&extended, 1);
		if (opcode == DW_LNE_set_address)
			row->start = read_fixed(&extended, sizeof(row->start));
		if (opcode == DW_LNE_end_sequence)
			row->size = NO_CODE;
		return opcode == DW_LNE_end_sequence;
	case DW_LNS_advance_pc:
		row->start += read_leb128(code, false) * program->step;
		return false;
	case DW_LNS_advance_line:
		row->value += read_leb128(code, true);
		return false;
	case DW_LNS_set_file:
		row->size = read_leb128(code, false) % NO_CODE;
		return false;
	case DW_LNS_const_add_pc:
		row->start +=
			(UINT8_MAX - program->opcode_base) / program->line_range * program->step;
		return false;
	case DW_LNS_fixed_advance_pc:
		row->start += read_fixed(code, 2);
		return false;
	default:
		for (int i = program->operand_counts[opcode - 1]; i > 0; i--)
			read_leb128(code, false);
		return opcode == DW_LNS_copy;
	}
}

/* Reads one sequence. Linkers leave those of discarded code behind, at address 0, 1 or -1. */
static bool read_sequence(struct program *program, struct ranges *rows)
{
	struct range row = { .size = 1, .value = 1 };
	size_t first = rows->list.count;

	while (row.size != NO_CODE && program->code.at < program->code.end) {
		uint8_t opcode = *program->code.at++;
		int special = opcode - program->opcode_base;

		if (special >= 0) {
			row.start += special / program->line_range * program->step;
			row.value += program->line_base + special % program->line_range;
		} else if (!run_opcode(program, opcode, &row)) {
			continue;
		}
		if (!add_row(rows, first, row))
			return false;
	}
	if (row.size != NO_CODE || rows->list.items[first].start + 1 <= 2)
		rows->list.count = first;
	return true;
}

size_t line_table_read(struct line_table *table, Dwarf_Die *unit, Elf_Data *section)
{
	struct program program;
	bool whole = true;

	if (!find_program(unit, section, &program))
		return 0;
	read_files(table, unit, section, &program);
	while (whole && program.code.at < program.code.end)
		whole = read_sequence(&program, &table->rows);
	if (!whole || !table->rows.list.count || !ranges_sort(&table->rows))
		ranges_clear(&table->rows);
	return table->rows.list.capacity * sizeof(struct range) +
	       table->header_size * HEADER_BYTE_COST;
}

void line_table_clear(struct line_table *table)
{
	ranges_clear(&table->rows);
	free(table->header);
}

const char *line_table_file(const struct line_table *table, uint64_t number)
{
	return number < table->file_count ? dwarf_filesrc(table->files, number, NULL, NULL) : NULL;
}

bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
		     uint32_t *line)
{
	const struct range *row = ranges_before(&table->rows, address);

	/* One sequence may start where another ends. */
	if (row && row->size == NO_CODE && row > table->rows.list.items &&
	    row[-1].start == row->start)
		row--;
	if (!row || row->size == NO_CODE)
		return false;
	*file = row->size;
	*line = row->value;
	return true;
}
