#include "live/top_digest.h"

#include "base/clock.h"
#include "base/common.h"

#define NO_CONTAINER "(no container)"

struct making {
	struct top_digest *digest;
	const struct profile *profile;
	struct top_owner *owners; /* by thread; filled in when first needed */
	uint64_t *frame_keys;	  /* by frame; likewise */
	struct hash_map places;	  /* of rows, plus 1, by key and owner */
	struct hash_map visits;	  /* by a row's place: the last stack that its total counts */
	bool failed;
};

static const char *keep(struct making *making, const char *text)
{
	uint32_t id = interner_add_text(&making->digest->texts, text ?: "", NULL);

	making->failed |= !id;
	return id ? interner_get(&making->digest->texts, id) : "";
}

static uint64_t mix_text(uint64_t key, const char *text)
{
	return hash_bytes(text, strlen(text) + 1, key);
}

static const struct top_owner *owner_of(struct making *making, uint32_t thread)
{
	const struct profile *profile = making->profile;
	const struct profile_process *process = &profile_process_of(profile, thread)->process;
	const struct container *container = profile_container_of(profile, thread);
	struct top_owner *owner = &making->owners[thread];
	struct container_title title;

	if (owner->process_name)
		return owner;
	title = container_title(container);
	*owner = (struct top_owner){
		.process = hash_mix(process->pid, process->start_ns),
		.container = *title.text ? container_key(container) : 0,
		.pid = process->pid,
		.process_name = keep(making, profile->threads.items[thread].process_name),
		.container_name = keep(making, title.text),
	};
	return owner;
}

/* Valid until the next call. NULL if memory runs out. */
static struct top_row *find_row(struct making *making, enum top_table table, uint64_t key,
				uint32_t thread, const char *name, const char *detail)
{
	const struct top_owner *owner = owner_of(making, thread);
	uint64_t part = hash_mix(hash_mix(key, table), owner->process ^ owner->container);
	size_t place = hash_map_get(&making->places, part);
	struct top_digest *digest = making->digest;

	if (place)
		return &digest->rows.items[place - 1];
	if (!array_reserve(&digest->rows, 1) ||
	    !hash_map_put(&making->places, part, digest->rows.count + 1)) {
		making->failed = true;
		return NULL;
	}
	digest->rows.items[digest->rows.count] = (struct top_row){ .table = table,
								   .key = key,
								   .owner = *owner,
								   .name = keep(making, name),
								   .detail = keep(making, detail) };
	return &digest->rows.items[digest->rows.count++];
}

static void charge_owner(struct making *making, uint32_t thread, uint64_t cpu_ns, uint64_t gpu_ns)
{
	const struct top_owner *owner = owner_of(making, thread);
	struct top_row *row = find_row(making, TOP_CONTAINERS, owner->container, thread,
				       owner->container ? owner->container_name : NO_CONTAINER,
				       profile_container_of(making->profile, thread)->image);

	if (!row)
		return;
	row->cpu_ns += cpu_ns;
	row->gpu_ns += gpu_ns;
	row = find_row(making, TOP_PROCESSES,
		       mix_text(owner->process ^ owner->container, owner->process_name), thread,
		       owner->process_name,
		       profile_process_of(making->profile, thread)->process.command);
	if (!row)
		return;
	row->cpu_ns += cpu_ns;
	row->gpu_ns += gpu_ns;
}

/* A function is one row, whatever its lines and wherever it was inlined. */
static struct top_row *find_frame_row(struct making *making, enum top_table table, uint32_t id,
				      uint32_t thread)
{
	const struct profile_frame *frame = &making->profile->frames.items[id];
	const char *name = frame->name && *frame->name ? frame->name : "[unnamed]";
	const char *file = frame->kind == FRAME_PYTHON
				   ? frame->file
				   : making->profile->modules.items[frame->module].path;

	if (!file || !*file)
		file = frame->kind == FRAME_KERNEL ? "[kernel]" : "";
	if (!making->frame_keys[id])
		making->frame_keys[id] = mix_text(mix_text(0, name), file);
	return find_row(making, table, making->frame_keys[id], thread, name, path_name(file));
}

static void charge_stack(struct making *making, uint32_t thread, uint32_t leaf, uint64_t cpu_ns,
			 uint64_t visit)
{
	const struct profile *profile = making->profile;

	for (uint32_t stack = leaf; stack; stack = profile->stacks.items[stack].parent) {
		uint32_t frame = profile->stacks.items[stack].frame;
		struct top_row *row;
		size_t place;

		if (stack != leaf && profile->frames.items[frame].kind == FRAME_MARK)
			continue;
		if (!(row = find_frame_row(making, TOP_FUNCTIONS, frame, thread)))
			return;
		place = row - making->digest->rows.items;
		row->cpu_ns += stack == leaf ? cpu_ns : 0;
		/* A function that calls itself counts once. */
		if (hash_map_get(&making->visits, place) != visit)
			row->total_ns += cpu_ns;
		making->failed |= !hash_map_put(&making->visits, place, visit);
	}
}

static void add_samples(struct making *making)
{
	const struct profile *profile = making->profile;
	struct hash_map counts = { 0 };
	uint64_t visit = 0;

	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		uint64_t key = (uint64_t)sample->thread << 32 | sample->stack;

		making->failed |= !hash_map_put(&counts, key, hash_map_get(&counts, key) + 1);
	}
	hash_map_for_each(&counts, slot) {
		uint64_t cpu_ns = slot->value * NS_PER_SECOND / MAX(making->digest->rate_hz, 1);

		charge_owner(making, slot->key >> 32, cpu_ns, 0);
		charge_stack(making, slot->key >> 32, (uint32_t)slot->key, cpu_ns, ++visit);
	}
	hash_map_clear(&counts);
}

static void add_operations(struct making *making)
{
	const struct profile *profile = making->profile;

	for (size_t i = 0; i < profile->operations.count; i++) {
		const struct profile_operation *work = &profile->operations.items[i].operation;
		struct top_row *row =
			find_frame_row(making, TOP_KERNELS, work->frame, work->thread);

		if (!row)
			return;
		row->gpu_ns += work->duration_ns;
		row->operations++;
		charge_owner(making, work->thread, 0, work->duration_ns);
	}
}

bool top_digest_make(struct top_digest *digest, const struct profile *profile)
{
	const struct profile_source *source = &profile->sources.items[0];
	AUTO_FREE struct top_owner *owners = calloc(profile->threads.count, sizeof(*owners));
	AUTO_FREE uint64_t *frame_keys = calloc(profile->frames.count, sizeof(*frame_keys));
	struct making making = { digest, profile, owners, frame_keys, { 0 }, { 0 }, false };

	if (!owners || !frame_keys)
		return false;
	digest->end_ns = source->end_ns;
	digest->duration_ns = source->end_ns - source->start_ns;
	digest->samples = profile->samples.count;
	digest->rate_hz = source->rate_hz;
	digest->cpus = source->cpus;
	add_samples(&making);
	add_operations(&making);
	hash_map_clear(&making.places);
	hash_map_clear(&making.visits);
	return !making.failed;
}

void top_digest_clear(struct top_digest *digest)
{
	free(digest->rows.items);
	interner_clear(&digest->texts);
	*digest = (struct top_digest){ 0 };
}
