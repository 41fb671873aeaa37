#include "process/memory.h"

#include "base/common.h"
#include "process/procfs.h"

#include <fcntl.h>

int procfs_open_memory(uint32_t pid)
{
	AUTO_CLOSE int directory = procfs_open(pid, NULL);
	int fd = directory < 0 ? -1 : openat(directory, "mem", O_RDONLY | O_CLOEXEC);

	if (directory < 0)
		return directory;
	return fd < 0 ? -errno : fd;
}
