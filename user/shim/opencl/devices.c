/* Numbers the devices, and names each so that all processes on a machine agree. */
#include "shim/opencl/layer.h"

#include <fcntl.h>

#define DEVICE_UUID 0x106A /* of cl_khr_device_uuid */
#define NESTING_MOST 16

static struct {
	pthread_mutex_t lock;
	uint8_t count;
	cl_device_id known[BATCH_DEVICES_MOST];
} * devices;

bool devices_load(void)
{
	devices = map_wiped_on_fork(sizeof(*devices));
	return devices;
}

static cl_device_id find_root(cl_device_id device)
{
	for (int depth = 0; depth < NESTING_MOST; depth++) {
		cl_device_id parent = NULL;

		if (next.clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id),
					 &parent, NULL) ||
		    !parent)
			break;
		device = parent;
	}
	return device;
}

/* Tells identical devices apart. */
static uint64_t find_position(cl_device_id device)
{
	cl_device_id all[BATCH_DEVICES_MOST];
	cl_platform_id platform;
	char name[256] = "";
	cl_uint count = 0, position = 0;

	if (next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform,
				 NULL) ||
	    next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, COUNT_OF(all), all, &count))
		return 0;
	while (position < MIN(count, COUNT_OF(all)) && all[position] != device)
		position++;
	next.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name) - 1, name, NULL);
	return mix(mix_text(name, strlen(name)), position);
}

/* Tells identical machines apart, and unlike the host's name is the same in every container. */
static uint64_t find_machine(void)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char text[40];
	ssize_t size;

	if (fd < 0)
		return 0;
	size = read(fd, text, sizeof(text));
	close(fd);
	return mix_text(text, MAX(size, 0));
}

static void describe(cl_device_id device, uint8_t number)
{
	char name[1024] = "";
	uint64_t uuid[2] = { 0 };

	next.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
	if (next.clGetDeviceInfo(device, DEVICE_UUID, sizeof(uuid), uuid, NULL) ||
	    !(uuid[0] | uuid[1])) {
		uuid[0] = mix(mix_text(name, strlen(name)), find_position(device));
		uuid[1] = find_machine();
	}
	shim_add_device(number, (const uint8_t *)uuid, name[0] ? name : "OpenCL device");
}

uint8_t devices_number(cl_device_id device)
{
	int saved_errno = errno;
	uint8_t number = 0;
	bool is_new;

	device = find_root(device);
	pthread_mutex_lock(&devices->lock);
	while (number < devices->count && devices->known[number] != device)
		number++;
	is_new = number == devices->count && number < BATCH_DEVICES_MOST;
	if (is_new)
		devices->known[devices->count++] = device;
	pthread_mutex_unlock(&devices->lock);
	if (is_new)
		describe(device, number);
	errno = saved_errno;
	return number;
}
