#include "record/python_watch.h"

#include "base/clock.h"
#include "capture/python.h"

#include <signal.h>

#define EXPECT_FOR_NS (50 * NS_PER_MS)
#define REPEAT_EVERY_NS (20 * NS_PER_MS)

struct image {
	struct python_place place;
	uint64_t generation; /* of the watch, when the place was sought */
	uint64_t told_ns;
	uint64_t program, start_code; /* 0 unless its exec was seen */
};

struct python_watch {
	struct capture *capture;
	struct outbox *outbox;
	struct hash_map images;	  /* by process */
	struct hash_map examined; /* the set of binaries */
	struct hash_map builds;	  /* by binary */
	struct hash_map noted;	  /* the set of versions that cannot be read, by hash */
	uint64_t generation;	  /* grows whenever `builds` changes */
	uint64_t expecting_until_ns;
};

struct python_watch *python_watch_new(struct capture *capture, struct outbox *outbox)
{
	struct python_watch *watch = malloc(sizeof(*watch));

	if (watch)
		*watch = (struct python_watch){ .capture = capture, .outbox = outbox };
	return watch;
}

void python_watch_free(struct python_watch *watch)
{
	if (!watch)
		return;
	hash_map_for_each(&watch->images, slot)
		free(slot->pointer);
	hash_map_for_each(&watch->builds, slot)
		free(slot->pointer);
	hash_map_clear(&watch->images);
	hash_map_clear(&watch->examined);
	hash_map_clear(&watch->builds);
	hash_map_clear(&watch->noted);
	free(watch);
}

static void *add_copy(struct python_watch *watch, struct hash_map *map, const void *key,
		      const void *value, size_t size)
{
	void *copy = malloc(size);

	if (copy && hash_map_put_pointer(map, (uintptr_t)key, copy))
		return memcpy(copy, value, size);
	free(copy);
	outbox_lose(watch->outbox, LOSS_NO_MEMORY, 1);
	return NULL;
}

static struct image *image_of(struct python_watch *watch, const struct process *process)
{
	struct image *image = hash_map_get_pointer(&watch->images, (uintptr_t)process);

	return image ? image
		     : add_copy(watch, &watch->images, process, &(struct image){ 0 },
				sizeof(*image));
}

static void note_unreadable(struct python_watch *watch, const struct python_build *build)
{
	uint64_t key = hash_bytes(build->version, strlen(build->version), 0);

	if (!hash_map_get(&watch->noted, key) && hash_map_put(&watch->noted, key, true))
		outbox_warn(
			watch->outbox,
			"%s is Python %s, so its stacks show native frames only. Python frames are "
			"read from the releases of CPython 3.%d to 3.%d.",
			build->binary->path, build->version, PYTHON_OLDEST_MINOR,
			PYTHON_NEWEST_MINOR);
}

static struct python_build *examine(struct python_watch *watch, struct binary *binary)
{
	struct python_build build;

	if (!hash_map_get(&watch->examined, (uintptr_t)binary) &&
	    hash_map_put(&watch->examined, (uintptr_t)binary, true) &&
	    python_build_read(binary, &build)) {
		watch->generation++;
		if (build.runtime)
			add_copy(watch, &watch->builds, binary, &build, sizeof(build));
		else
			note_unreadable(watch, &build);
	}
	return hash_map_get_pointer(&watch->builds, (uintptr_t)binary);
}

static struct binary *binary_of(const struct mapping *mapping)
{
	return mapping && mapping->file ? mapping->file->binary : NULL;
}

static bool find_base(const struct mapping *mapping, uint64_t *base)
{
	const struct binary *binary = binary_of(mapping);

	for (size_t i = 0; binary && i < binary->segments.count; i++) {
		const struct binary_segment *segment = &binary->segments.items[i];

		if (segment->executable && segment->offset + segment->size > mapping->offset &&
		    segment->offset < mapping->offset + (mapping->end - mapping->start)) {
			*base = mapping->start - mapping->offset + segment->offset -
				segment->address;
			return true;
		}
	}
	return false;
}

/* An extension may bring libpython into a program that has its own copy. The program's runs. */
static struct python_place find_place(const struct python_watch *watch,
				      const struct process *process)
{
	struct python_place place = { 0 };

	for (size_t i = 0; i < process->space.mappings.count; i++) {
		const struct mapping *mapping = &process->space.mappings.items[i];
		struct python_build *build =
			hash_map_get_pointer(&watch->builds, (uintptr_t)binary_of(mapping));

		if (build && (!place.build || !place.build->links.is_program) &&
		    find_base(mapping, &place.base))
			place.build = build;
	}
	return place;
}

/* Lets the programs find the interpreter by themselves when this program next starts. */
static void describe_program(struct python_watch *watch, const struct process *process,
			     const struct image *image, struct wire_interpreter entry)
{
	const struct mapping *program = address_space_find(&process->space, image->start_code);
	const struct python_build *build = image->place.build;
	uint64_t base, slot;

	if (!program || !find_base(program, &base))
		return;
	entry.base -= image->start_code;
	if (binary_of(program) != build->binary) {
		slot = lookup_links(binary_of(program), NULL).debug_slot;
		if (!slot || !build->links.dynamic)
			return;
		entry.debug_slot = base + slot - image->start_code;
		entry.dynamic = build->links.dynamic;
	}
	capture_set_program(watch->capture, image->program, &entry);
}

static void tell(struct python_watch *watch, const struct process *process, struct image *image)
{
	const struct python_build *build = image->place.build;
	struct wire_interpreter entry = { .start_stack = process->start_stack,
					  .base = image->place.base };

	if (!build || process->in_exec)
		return;
	entry.runtime = build->runtime;
	entry.layout = build->layout;
	if (!process->ended)
		capture_set_interpreter(watch->capture, process->pid, &entry);
	if (image->program)
		describe_program(watch, process, image, entry);
	image->told_ns = capture_now_ns(watch->capture);
}

static void seek(struct python_watch *watch, const struct process *process, struct image *image)
{
	image->place = find_place(watch, process);
	image->generation = watch->generation;
}

void python_watch_see_file(struct python_watch *watch, struct process *process,
			   struct mapping *mapping)
{
	const char *name = path_name(mapping->file->path);
	struct image *image;

	/* On a whole machine a file is opened at its first sample, which would then lack frames. */
	if (!mapping->file->binary) {
		if (starts_with(name, "python") || starts_with(name, "libpython"))
			process_open(process, mapping);
		return;
	}
	if (!examine(watch, mapping->file->binary) || !(image = image_of(watch, process)))
		return;
	seek(watch, process, image);
	tell(watch, process, image);
	watch->expecting_until_ns = 0;
}

void python_watch_see_exec(struct python_watch *watch, struct process *process,
			   const struct wire_exec *record)
{
	struct binary *binary = binary_of(address_space_find(&process->space, record->start_code));
	struct image *image = image_of(watch, process);

	if (!image)
		return;
	image->program = record->program;
	image->start_code = record->start_code;
	tell(watch, process, image);
	if (record->is_new && binary && lookup_links(binary, "libpython").needs)
		watch->expecting_until_ns = watch->outbox->time_ns + EXPECT_FOR_NS;
}

void python_watch_forget_process(struct python_watch *watch, const struct process *process)
{
	/* After an exec the entry is the next image's. Signal 0 sends nothing. */
	if (watch->builds.count && kill((pid_t)process->pid, 0) < 0 && errno == ESRCH)
		capture_remove_interpreter(watch->capture, process->pid);
	free(hash_map_get_pointer(&watch->images, (uintptr_t)process));
	hash_map_remove(&watch->images, (uintptr_t)process);
}

void python_watch_forget_binary(struct python_watch *watch, const struct binary *binary)
{
	struct python_build *build = hash_map_get_pointer(&watch->builds, (uintptr_t)binary);

	hash_map_remove(&watch->examined, (uintptr_t)binary);
	if (!build)
		return;
	hash_map_for_each(&watch->images, slot) {
		struct image *image = slot->pointer;

		if (image->place.build == build)
			image->place.build = NULL;
	}
	hash_map_remove(&watch->builds, (uintptr_t)binary);
	watch->generation++;
	free(build);
}

struct python_place python_watch_find(struct python_watch *watch, struct process *process)
{
	struct image *image = watch->builds.count ? image_of(watch, process) : NULL;

	if (!image)
		return (struct python_place){ 0 };
	if (image->generation != watch->generation)
		seek(watch, process, image);
	return image->place;
}

void python_watch_repeat(struct python_watch *watch, struct process *process)
{
	struct image *image = image_of(watch, process);

	if (image && watch->outbox->time_ns >= image->told_ns + REPEAT_EVERY_NS)
		tell(watch, process, image);
}

bool python_watch_is_expecting(const struct python_watch *watch)
{
	return watch->outbox->time_ns < watch->expecting_until_ns;
}
