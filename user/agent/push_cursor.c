#include "agent/push_cursor.h"

#include <fcntl.h>
#include <zlib.h>

#define MAGIC "StkFcur1"

struct record {
	char magic[sizeof(MAGIC) - 1];
	struct push_cursor cursor;
	uint64_t checksum;
};

static uint64_t checksum(const struct record *record)
{
	return crc32(0, (const Bytef *)record, offsetof(struct record, checksum));
}

int push_cursor_open(int folder, const char *name, struct error *error)
{
	char file[64];
	int fd;

	snprintf(file, sizeof(file), "%s.cursor", name);
	fd = openat(folder, file, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	return fd >= 0 ? fd : error_system(error, -errno, "cannot open %s in the history", file);
}

int push_cursor_load(int fd, struct push_cursor *cursor)
{
	struct record record;
	ssize_t size = pread(fd, &record, sizeof(record), 0);

	if (size == 0)
		return -ENODATA;
	if (size != sizeof(record) || memcmp(record.magic, MAGIC, sizeof(record.magic)) != 0 ||
	    record.checksum != checksum(&record))
		return -EIO;
	*cursor = record.cursor;
	return 0;
}

int push_cursor_save(int fd, const struct push_cursor *cursor)
{
	struct record record = { .magic = MAGIC, .cursor = *cursor };
	ssize_t size;

	record.checksum = checksum(&record);
	size = pwrite(fd, &record, sizeof(record), 0);
	return size == sizeof(record) ? 0 : size < 0 ? -errno : -ENOSPC;
}
