/* The entry points of the activity API. */
#include "cupti/tracer.h"

struct activity activity;

static CUptiResult set_kind(const char *caller, CUpti_ActivityKind kind, bool enabled)
{
	CUptiResult status = library_enter_to_change(caller);

	if (status || kind <= CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
		return status ? status : CUPTI_ERROR_INVALID_KIND;
	if (enabled && kind == CUPTI_ACTIVITY_KIND_KERNEL)
		machine_breach("the activity kind KERNEL serialises the GPU");
	if (enabled && kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
		machine_breach("the activity kind GRAPH_TRACE hides the nodes of graphs");
	library_lock();
	if (enabled)
		machine.counts.enabled_kinds |= UINT64_C(1) << kind;
	else
		machine.counts.enabled_kinds &= ~(UINT64_C(1) << kind);
	library_unlock();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	return set_kind(__func__, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	return set_kind(__func__, kind, false);
}

/* Devices are announced when the driver starts, so a client that comes later must ask. */
CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind)
{
	CUptiResult status = set_kind(__func__, kind, true);

	if (!status && kind == CUPTI_ACTIVITY_KIND_DEVICE && machine.started)
		records_add_devices();
	return status;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
					   CUpti_BuffersCallbackCompleteFunc complete)
{
	CUptiResult status = library_enter_to_change(__func__);

	if (status || !request || !complete)
		return status ? status : CUPTI_ERROR_INVALID_PARAMETER;
	library_lock();
	activity.request = request;
	activity.complete = complete;
	buffers_start();
	library_unlock();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	static _Atomic bool flushing;
	CUptiResult status = library_enter_to_change(__func__);

	if (machine_thread.inside && starts_with(machine_thread.inside, "a buffer"))
		machine_breach("a flush was started from %s", machine_thread.inside);
	if (atomic_exchange(&flushing, true))
		machine_breach("two flushes overlapped");
	library_lock();
	if (!status && !activity.complete)
		status = CUPTI_ERROR_INVALID_OPERATION;
	library_unlock();
	if (!status)
		buffers_flush(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	flushing = false;
	return status;
}

/* The worker hands over full buffers as soon as they are complete, whatever the period. */
CUptiResult cuptiActivityFlushPeriod(uint32_t period_ms)
{
	(void)period_ms;
	return library_enter_to_change(__func__);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
	CUptiResult status = library_enter(__func__);

	if (status || !dropped)
		return status ? status : CUPTI_ERROR_INVALID_PARAMETER;
	*dropped = context || stream ? 0 : atomic_exchange(&activity.dropped, 0);
	return CUPTI_SUCCESS;
}

/* Returns NULL for the attributes that size device memory, of which there is none. */
static bool *find_flag(CUpti_ActivityAttribute attribute)
{
	if (attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)
		return &activity.zeroed;
	return attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER ? &activity.per_thread
									   : NULL;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
	CUptiResult status = library_enter_to_change(__func__);
	bool *flag = find_flag(attribute);

	if (status || !size || !value || (flag == &activity.per_thread && release->cuda < 12030))
		return status ? status : CUPTI_ERROR_INVALID_PARAMETER;
	if (*size == 0)
		return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
	library_lock();
	if (flag == &activity.per_thread && activity.request)
		machine_breach("per-thread buffers were set after the buffer callbacks");
	if (flag)
		*flag = *(uint8_t *)value;
	library_unlock();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
	CUptiResult status = library_enter(__func__);
	const bool *flag = find_flag(attribute);

	if (status || !size || !value || !flag)
		return status ? status : CUPTI_ERROR_INVALID_PARAMETER;
	if (*size == 0)
		return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
	*(uint8_t *)value = *flag;
	*size = 1;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t used, CUpti_Activity **record)
{
	library_enter(__func__);
	if (!bytes || !record)
		return CUPTI_ERROR_INVALID_PARAMETER;

	size_t offset = *record ? (uint8_t *)*record - bytes + record_size((*record)->kind) : 0;

	if (offset + sizeof(CUpti_Activity) > used)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;

	CUpti_Activity *next = (CUpti_Activity *)(bytes + offset);
	size_t size = record_size(next->kind);

	if (size == 0)
		return CUPTI_ERROR_INVALID_KIND;
	if (offset + size > used)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
	CUptiResult status = library_enter(__func__);
	uintptr_t index = (uintptr_t)context - (uintptr_t)MACHINE_CONTEXT(0);

	if (status || index >= STANDIN_DEVICES_MOST)
		return status ? status : CUPTI_ERROR_INVALID_CONTEXT;
	*device = index;
	return CUPTI_SUCCESS;
}
