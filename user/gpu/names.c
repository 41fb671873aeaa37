#include "gpu/names.h"

#include "binary/demangle.h"
#include "profile/rotation.h"

#define ENTRY_COST 96 /* bytes of bookkeeping, here and in the writer */
#define NODE_COST 32

void names_clear(struct device_names *names)
{
	hash_map_clear(&names->work.ids);
	hash_map_clear(&names->ranges.ids);
	hash_map_clear(&names->range_stacks.ids);
}

void names_carry(struct device_names *names, const struct profile_writer *earlier)
{
	names_clear(names);
	names->work.spent = names->ranges.spent = names->range_stacks.spent = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names->devices); i++)
		names->devices[i] =
			profile_writer_carry_device(names->writer, earlier, names->devices[i]);
}

static uint32_t remember(struct name_table *table, uint64_t key, uint32_t id, size_t cost)
{
	table->spent += ENTRY_COST + cost;
	if (id)
		hash_map_put(&table->ids, key, id);
	return id;
}

static uint32_t write_frame(struct device_names *names, enum frame_kind kind, const char *name)
{
	return profile_writer_frame(names->writer,
				    &(struct profile_frame){ .kind = kind, .name = name });
}

static uint32_t refuse(struct device_names *names, enum frame_kind kind)
{
	profile_writer_loss(names->writer, LOSS_GPU_NAME, 1);
	return write_frame(names, kind, NAMES_TOO_MANY);
}

static uint32_t find_frame(struct device_names *names, struct name_table *table,
			   enum frame_kind kind, const char *text)
{
	uint64_t key = hash_bytes(text, strlen(text), (uintptr_t)names);
	uint32_t id = hash_map_get(&table->ids, key);

	if (id)
		return id;
	if (table->spent >= NAMES_ALLOWANCE)
		return refuse(names, kind);

	AUTO_FREE char *plain = kind == FRAME_DEVICE ? demangle(text) : NULL;
	const char *name = plain ?: text;

	return remember(table, key, write_frame(names, kind, name), strlen(name));
}

uint32_t names_work(struct device_names *names, const char *text)
{
	return find_frame(names, &names->work, FRAME_DEVICE, *text ? text : "[unnamed kernel]");
}

uint32_t names_ranges(struct device_names *names, const struct batch_text *ranges)
{
	struct name_table *stacks = &names->range_stacks;
	uint32_t frames[BATCH_RANGES_MOST], id;
	size_t count = ranges->record.detail;
	const char *text = ranges->text;
	uint64_t key;

	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
		frames[i] = find_frame(names, &names->ranges, FRAME_RANGE, text);
	key = hash_bytes(frames, count * sizeof(*frames), (uintptr_t)names);
	if ((id = hash_map_get(&stacks->ids, key)))
		return id;
	if (stacks->spent >= NAMES_ALLOWANCE)
		return profile_writer_stack(names->writer,
					    &(uint32_t){ refuse(names, FRAME_RANGE) }, 1);
	return remember(stacks, key, profile_writer_stack(names->writer, frames, count),
			count * NODE_COST);
}

void names_describe_device(struct device_names *names, const struct batch_device *device)
{
	char uuid[48] = "GPU", *end = uuid + strlen(uuid);

	if (names->described[device->number])
		return;
	/* As nvidia-smi prints it. */
	for (size_t i = 0; i < sizeof(device->uuid); i++) {
		bool starts_group = i % 2 == 0 && i != 2 && i <= 10;

		end += sprintf(end, "%s%02x", starts_group ? "-" : "", device->uuid[i]);
	}
	names->devices[device->number] = profile_writer_device(names->writer, uuid, device->name);
	names->described[device->number] = true;
}

bool names_know_device(const struct device_names *names, uint32_t number)
{
	return names->described[MIN(number, BATCH_DEVICES_MOST)];
}

uint32_t names_device(struct device_names *names, uint32_t number, uint32_t pid)
{
	char uuid[48];

	number = MIN(number, BATCH_DEVICES_MOST);
	if (!names->devices[number]) {
		snprintf(uuid, sizeof(uuid), "unknown-%u-%u", pid, number);
		names->devices[number] = profile_writer_device(names->writer, uuid, "Unknown GPU");
	}
	return names->devices[number];
}
