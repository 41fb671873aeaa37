/* Starting the driver, which injects the client, and describing its devices. */
#include "call.h"

#include <dlfcn.h>
#include <pthread.h>

static const char *device_names[STANDIN_DEVICES_MOST];

void standin_name_device(uint32_t device, const char *name)
{
	if (device >= STANDIN_DEVICES_MOST || machine.started)
		machine_panic("cannot name device %u now", device);
	device_names[device] = name;
	if (device >= machine.modes.devices)
		machine.modes.devices = device + 1;
}

const char *machine_device_name(uint32_t device)
{
	return device_names[device] ? device_names[device] : "Stand-in GPU";
}

CUuuid machine_device_uuid(uint32_t device)
{
	CUuuid uuid = { "\x57\xa9\xd1\x90\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b" };

	uuid.bytes[15] = machine.modes.first_gpu + device;
	return uuid;
}

/* Like the real driver, says nothing if the library or its entry point is missing. */
static void inject(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
	int (*entry)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	bool accepted = entry;

	machine_thread.inside = "InitializeInjection";
	for (int round = 0; round < 2 && accepted; round++) {
		machine_count(injections, 1);
		accepted = entry();
	}
	machine_thread.inside = NULL;
	if (library && !accepted)
		dlclose(library);
}

static void start(void)
{
	if (machine.modes.devices < 0 || machine.modes.devices > STANDIN_DEVICES_MOST)
		machine_panic("there can be at most %d devices", STANDIN_DEVICES_MOST);
	machine_claim();
	inject();
	machine.started = true;
	if (machine.tracer) {
		machine.tracer->record_devices();
		machine.tracer->notify_resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED);
		machine.tracer->notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
	}
}

CUresult cuInit(unsigned int flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	call_check_caller(__func__);
	if (machine_forked())
		return CUDA_ERROR_NOT_INITIALIZED;
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	pthread_once(&once, start);
	return machine.modes.devices ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

void standin_init(void)
{
	cuInit(0);
}

CUresult cuDriverGetVersion(int *version)
{
	call_check_caller(__func__);
	*version = CUDA_VERSION;
	return CUDA_SUCCESS;
}

static CUresult check_device(const char *caller, CUdevice device)
{
	call_check_caller(caller);
	if (!machine.started || machine_forked())
		return CUDA_ERROR_NOT_INITIALIZED;
	return device >= 0 && device < machine.modes.devices ? CUDA_SUCCESS
							     : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
	CUresult status = check_device(__func__, 0);

	if (!status)
		*count = machine.modes.devices;
	return status;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	CUresult status = check_device(__func__, ordinal);

	if (!status)
		*device = ordinal;
	return status;
}

/* New in CUDA 13, so a client can tell the driver's release by it. */
CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
	*device = (uintptr_t)context - (uintptr_t)MACHINE_CONTEXT(0);
	return check_device(__func__, *device);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	CUresult status = check_device(__func__, device);

	if (!status)
		snprintf(name, size, "%s", machine_device_name(device));
	return status;
}

#undef cuDeviceGetUuid

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
	CUresult status = check_device(__func__, device);

	if (!status)
		*uuid = machine_device_uuid(device);
	return status;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
	return cuDeviceGetUuid_v2(uuid, device);
}
