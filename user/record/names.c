#include "record/names.h"

#include "binary/symbols.h"
#include "process/kernel_symbols.h"

#include <inttypes.h>
#include <limits.h>

#define UNKNOWN "[unknown]"

struct names {
	struct profile_writer *writer;
	struct hash_map tables; /* of symbols, by binary */
	struct kernel_symbols *kernel;
	/* Frames by address: in the kernel's own text, and in code that comes and goes. */
	struct hash_map fixed, loaded;
	uint32_t unknown_kernel, unmapped, anonymous, recovered;
};

struct names *names_new(struct profile_writer *writer)
{
	struct names *names = calloc(1, sizeof(*names));

	if (!names)
		return NULL;
	names->writer = writer;
	names->kernel = kernel_symbols_new("/proc");
	if (names->kernel)
		return names;
	free(names);
	return NULL;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	hash_map_for_each(&names->tables, slot)
		symbols_free(slot->pointer);
	hash_map_clear(&names->tables);
	hash_map_clear(&names->fixed);
	hash_map_clear(&names->loaded);
	kernel_symbols_free(names->kernel);
	free(names);
}

static uint32_t add_frame(struct names *names, enum frame_kind kind, const char *name,
			  uint32_t module)
{
	return profile_writer_frame(
		names->writer,
		&(struct profile_frame){ .kind = kind, .name = name, .module = module });
}

static uint32_t constant_frame(struct names *names, uint32_t *id, enum frame_kind kind,
			       const char *name)
{
	if (!*id)
		*id = add_frame(names, kind, name, 0);
	return *id;
}

static struct symbols *symbols_of(struct names *names, struct binary *binary)
{
	struct symbols *symbols = hash_map_get_pointer(&names->tables, (uintptr_t)binary);

	if (symbols)
		return symbols;
	symbols = symbols_new(binary);
	if (symbols && hash_map_put_pointer(&names->tables, (uintptr_t)binary, symbols))
		return symbols;
	symbols_free(symbols);
	return NULL;
}

static void name_site(struct names *names, struct site *site)
{
	struct binary *binary = site->binary;
	struct symbols *symbols = symbols_of(names, binary);
	uint64_t start = site->offset;
	AUTO_FREE char *name = symbols ? symbols_find(symbols, site->offset, &start) : NULL;
	char address[NAME_MAX + 32];

	if (!name)
		snprintf(address, sizeof(address), "%.*s+0x%" PRIx64, NAME_MAX,
			 path_name(binary->path), start);
	site->unnamed = !name;
	site->name =
		add_frame(names, FRAME_NATIVE, name ? name : address,
			  profile_writer_module(names->writer, binary->path, binary->build_id));
}

bool names_site_has_symbol(struct names *names, struct site *site)
{
	if (!site->name)
		name_site(names, site);
	return !site->unnamed;
}

uint32_t names_user_frame(struct names *names, const struct unwind_frame *frame)
{
	if (frame->kind == UNWIND_RECOVERED)
		return constant_frame(names, &names->recovered, FRAME_MARK, MARK_RECOVERED);
	if (frame->kind == UNWIND_PYTHON)
		return profile_writer_frame(
			names->writer,
			&(struct profile_frame){ FRAME_PYTHON, frame->function->name, 0,
						 frame->function->file, frame->line });
	if (frame->kind != UNWIND_SITE) {
		profile_writer_loss(names->writer, LOSS_NAME_NO_FILE, 1);
		return frame->kind == UNWIND_ANONYMOUS
			       ? constant_frame(names, &names->anonymous, FRAME_NATIVE, "[anon]")
			       : constant_frame(names, &names->unmapped, FRAME_NATIVE, UNKNOWN);
	}
	if (!names_site_has_symbol(names, frame->site)) {
		const struct binary *binary = frame->site->binary;

		profile_writer_loss(names->writer,
				    binary->fd < 0 || binary->changed ? LOSS_NAME_NO_FILE
								      : LOSS_NAME_NO_SYMBOL,
				    1);
	}
	return frame->site->name;
}

static uint32_t name_kernel_address(struct names *names, uint64_t address)
{
	struct kernel_symbol symbol;

	if (kernel_symbols_find(names->kernel, address, &symbol)) {
		char module[NAME_MAX];

		snprintf(module, sizeof(module), "[%s]", symbol.module);
		return add_frame(names, FRAME_KERNEL, symbol.name,
				 profile_writer_module(names->writer, module, ""));
	}
	if (!names->unknown_kernel && kernel_symbols_are_hidden(names->kernel))
		profile_writer_note(
			names->writer,
			"Kernel frames have no names, because /proc/kallsyms hides its "
			"addresses. Add CAP_SYSLOG, and keep kernel.kptr_restrict below 2.");
	return constant_frame(names, &names->unknown_kernel, FRAME_KERNEL, UNKNOWN);
}

uint32_t names_kernel_frame(struct names *names, uint64_t address)
{
	uint32_t frame = hash_map_get(&names->fixed, address);

	if (!frame)
		frame = hash_map_get(&names->loaded, address);
	if (!frame && (frame = name_kernel_address(names, address)))
		hash_map_put(kernel_symbols_is_fixed(names->kernel, address) ? &names->fixed
									     : &names->loaded,
			     address, frame);
	if (frame == names->unknown_kernel)
		profile_writer_loss(names->writer, LOSS_NAME_KERNEL, 1);
	return frame;
}

void names_retire(struct names *names, struct binary *binary)
{
	if (binary->changed)
		profile_writer_loss(names->writer, LOSS_FILE_CHANGED, 1);
	symbols_free(hash_map_get_pointer(&names->tables, (uintptr_t)binary));
	hash_map_remove(&names->tables, (uintptr_t)binary);
	binary_free(binary);
}

void names_announce_kernel_code(struct names *names, const struct symbol_message *message)
{
	kernel_symbols_announce(names->kernel, message->address, message->size,
				message->name[0] ? message->name : NULL);
	hash_map_clear(&names->loaded);
}

void names_check_kernel(struct names *names)
{
	if (kernel_symbols_check_modules(names->kernel))
		hash_map_clear(&names->loaded);
}
