#include "gpu/batch_reader.h"

#include "base/common.h"

static bool holds_texts(const struct batch_record *record, unsigned count)
{
	const char *next = ((const struct batch_text *)record)->text;
	const char *end = (const char *)record + record->size;

	for (; count > 0; count--, next++)
		if (!(next = memchr(next, '\0', end - next)))
			return false;
	return true;
}

static bool is_sound(const struct batch_record *record, unsigned *names)
{
	const struct batch_device *device = (const void *)record;
	const struct batch_launch *launch = (const void *)record;
	const struct batch_operation *operation = (const void *)record;

	switch (record->kind) {
	case BATCH_STATUS:
		return holds_texts(record, 1);
	case BATCH_NAME:
		return ++*names <= BATCH_NAMES_MOST && holds_texts(record, 1);
	case BATCH_RANGES:
		return record->detail <= BATCH_RANGES_MOST && holds_texts(record, record->detail);
	case BATCH_DEVICE:
		return record->size >= sizeof(*device) && device->number < BATCH_DEVICES_MOST &&
		       memchr(device->name, '\0', sizeof(device->name));
	case BATCH_LAUNCH:
		return record->size >= sizeof(*launch) && launch->probability > 0 &&
		       launch->probability <= 1;
	case BATCH_OPERATION:
		return record->size >= sizeof(*operation) && operation->name < *names;
	default:
		return true;
	}
}

int batch_check(const void *bytes, size_t size)
{
	const struct batch_header *header = bytes;
	unsigned names = 0;

	if (size < offsetof(struct batch_header, size) || header->magic != BATCH_MAGIC)
		return -EBADMSG;
	if (header->version != BATCH_VERSION)
		return -EPROTONOSUPPORT;
	if (size < sizeof(*header) || header->size != size || size % 8 || !header->sequence ||
	    header->header_size < sizeof(*header) || header->header_size > size ||
	    header->header_size % 8)
		return -EBADMSG;
	if (header->backend != BATCH_CUDA && header->backend != BATCH_OPENCL)
		return -EPROTONOSUPPORT;
	batch_for_each(header, record) {
		size_t left = (const char *)bytes + size - (const char *)record;

		if (!record->size || record->size % 8 || record->size > left ||
		    !is_sound(record, &names))
			return -EBADMSG;
	}
	return 0;
}
