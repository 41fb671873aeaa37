/*
 * The calls that queue work, and two that wait for it. Each is passed on as it came, but with room
 * for an event if the program gave none. Its arguments are read only once the runtime has accepted
 * them.
 */
#include "shim/opencl/layer.h"

struct call {
	cl_command_queue queue;
	cl_event *event, own_event;
	uint64_t called_ns, returned_ns;
	bool blocks;
};

/* Returns where the runtime is to put the event. */
static cl_event *begin(struct call *call, cl_command_queue queue, cl_event *event)
{
	*call = (struct call){ .queue = queue, .event = event ?: &call->own_event };
	call->called_ns = layer_time_ns();
	return call->event;
}

static bool accepted(struct call *call, cl_int status)
{
	call->returned_ns = layer_time_ns();
	return status == CL_SUCCESS && *call->event;
}

/* The runtime keeps an event until its callbacks have run, so ours can go at once. */
__attribute__((noinline)) static void add_work(struct call *call, enum batch_operation_kind kind,
					       const char *name, uint64_t size)
{
	commands_add(&(struct command){ kind, name, size, call->called_ns, call->returned_ns,
					call->blocks },
		     call->queue, *call->event);
	if (call->own_event)
		next.clReleaseEvent(call->own_event);
}

__attribute__((noinline)) static void add_transfer(struct call *call, cl_bool blocks,
						   const char *name, uint64_t size)
{
	call->blocks = blocks;
	add_work(call, BATCH_COPY, name, size);
}

/* The name is asked for each time, since a released kernel's handle may be given to another. */
__attribute__((noinline)) static void add_kernel(struct call *call, cl_kernel kernel,
						 uint64_t items)
{
	char room[128], *name = room;
	size_t size = 0;

	next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
	if (size > sizeof(room))
		name = malloc(size);
	if (size && name &&
	    !next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, name, NULL))
		add_work(call, BATCH_KERNEL, name, items);
	else
		add_work(call, BATCH_KERNEL, "", items);
	if (name != room)
		free(name);
}

static uint64_t count_items(cl_uint dimensions, const size_t *sizes)
{
	uint64_t count = sizes != NULL;

	for (cl_uint i = 0; sizes && i < dimensions; i++)
		count *= sizes[i];
	return count;
}

static uint64_t count_bytes(cl_mem image, const size_t *region)
{
	size_t size = 0;

	next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof(size), &size, NULL);
	return size * count_items(3, region);
}

#define LIST(...) __VA_ARGS__
#define WAIT_LIST cl_uint wait_count, const cl_event *waits, cl_event *event
#define RECTANGLES                                                                                 \
	const size_t *origin, const size_t *other_origin, const size_t *region, size_t row,        \
		size_t slice, size_t other_row, size_t other_slice
#define RECTANGLE_ARGUMENTS origin, other_origin, region, row, slice, other_row, other_slice

/*
 * The loader jumps here and leaves no frame of its own. So each wrapper's symbol, which is local,
 * has the name of the function that the program called, and stands for it in stacks.
 */
#define DECLARE(table, name)                                                                       \
	__attribute__((noinline)) static __typeof__(*(table).name) wrap_##name __asm__(#name)

/* `parameters` and `arguments` are those between the queue and the wait list. */
#define WRAP_FROM(table, name, parameters, arguments, add)                                         \
	DECLARE(table, name);                                                                      \
	static cl_int wrap_##name(cl_command_queue queue, LIST parameters, WAIT_LIST)              \
	{                                                                                          \
		struct call call;                                                                  \
		cl_int status;                                                                     \
                                                                                                   \
		if (!shim_recording())                                                             \
			return (table).name(queue, LIST arguments, wait_count, waits, event);      \
		status = (table).name(queue, LIST arguments, wait_count, waits,                    \
				      begin(&call, queue, event));                                 \
		if (accepted(&call, status))                                                       \
			(add);                                                                     \
		return status;                                                                     \
	}

#define WRAP(...) WRAP_FROM(next, __VA_ARGS__)

#define WRAP_MAP(name, parameters, arguments, add)                                                 \
	DECLARE(next, name);                                                                       \
	static void *wrap_##name(cl_command_queue queue, LIST parameters, WAIT_LIST,               \
				 cl_int *status)                                                   \
	{                                                                                          \
		struct call call;                                                                  \
		cl_int own_status = CL_SUCCESS;                                                    \
		void *mapped;                                                                      \
                                                                                                   \
		if (!shim_recording())                                                             \
			return next.name(queue, LIST arguments, wait_count, waits, event, status); \
		status = status ?: &own_status;                                                    \
		mapped = next.name(queue, LIST arguments, wait_count, waits,                       \
				   begin(&call, queue, event), status);                            \
		if (accepted(&call, *status))                                                      \
			(add);                                                                     \
		return mapped;                                                                     \
	}

WRAP(clEnqueueNDRangeKernel,
     (cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *items,
      const size_t *group),
     (kernel, dimensions, offset, items, group),
     add_kernel(&call, kernel, count_items(dimensions, items)))

WRAP(clEnqueueTask, (cl_kernel kernel), (kernel), add_kernel(&call, kernel, 1))

WRAP(clEnqueueNativeKernel,
     (void (*function)(void *), void *arguments, size_t size, cl_uint count, const cl_mem *objects,
      const void **places),
     (function, arguments, size, count, objects, places),
     add_work(&call, BATCH_KERNEL, "Native kernel", 1))

WRAP(clEnqueueReadBuffer, (cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *to),
     (buffer, blocks, offset, size, to), add_transfer(&call, blocks, "Read buffer", size))

WRAP(clEnqueueWriteBuffer,
     (cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *from),
     (buffer, blocks, offset, size, from), add_transfer(&call, blocks, "Write buffer", size))

WRAP(clEnqueueCopyBuffer,
     (cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size),
     (from, to, from_offset, to_offset, size), add_work(&call, BATCH_COPY, "Copy buffer", size))

WRAP(clEnqueueFillBuffer,
     (cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, size_t size),
     (buffer, pattern, pattern_size, offset, size),
     add_work(&call, BATCH_MEMSET, "Fill buffer", size))

WRAP(clEnqueueReadBufferRect, (cl_mem buffer, cl_bool blocks, RECTANGLES, void *to),
     (buffer, blocks, RECTANGLE_ARGUMENTS, to),
     add_transfer(&call, blocks, "Read buffer rect", count_items(3, region)))

WRAP(clEnqueueWriteBufferRect, (cl_mem buffer, cl_bool blocks, RECTANGLES, const void *from),
     (buffer, blocks, RECTANGLE_ARGUMENTS, from),
     add_transfer(&call, blocks, "Write buffer rect", count_items(3, region)))

WRAP(clEnqueueCopyBufferRect, (cl_mem from, cl_mem to, RECTANGLES), (from, to, RECTANGLE_ARGUMENTS),
     add_work(&call, BATCH_COPY, "Copy buffer rect", count_items(3, region)))

WRAP(clEnqueueReadImage,
     (cl_mem image, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
      size_t slice, void *to),
     (image, blocks, origin, region, row, slice, to),
     add_transfer(&call, blocks, "Read image", count_bytes(image, region)))

WRAP(clEnqueueWriteImage,
     (cl_mem image, cl_bool blocks, const size_t *origin, const size_t *region, size_t row,
      size_t slice, const void *from),
     (image, blocks, origin, region, row, slice, from),
     add_transfer(&call, blocks, "Write image", count_bytes(image, region)))

WRAP(clEnqueueCopyImage,
     (cl_mem from, cl_mem to, const size_t *from_origin, const size_t *to_origin,
      const size_t *region),
     (from, to, from_origin, to_origin, region),
     add_work(&call, BATCH_COPY, "Copy image", count_bytes(from, region)))

WRAP(clEnqueueCopyImageToBuffer,
     (cl_mem from, cl_mem to, const size_t *origin, const size_t *region, size_t offset),
     (from, to, origin, region, offset),
     add_work(&call, BATCH_COPY, "Copy image to buffer", count_bytes(from, region)))

WRAP(clEnqueueCopyBufferToImage,
     (cl_mem from, cl_mem to, size_t offset, const size_t *origin, const size_t *region),
     (from, to, offset, origin, region),
     add_work(&call, BATCH_COPY, "Copy buffer to image", count_bytes(to, region)))

WRAP(clEnqueueFillImage,
     (cl_mem image, const void *color, const size_t *origin, const size_t *region),
     (image, color, origin, region),
     add_work(&call, BATCH_MEMSET, "Fill image", count_bytes(image, region)))

WRAP(clEnqueueUnmapMemObject, (cl_mem object, void *mapped), (object, mapped),
     add_work(&call, BATCH_COPY, "Unmap", 0))

WRAP(clEnqueueMigrateMemObjects,
     (cl_uint count, const cl_mem *objects, cl_mem_migration_flags flags), (count, objects, flags),
     add_work(&call, BATCH_COPY, "Migrate", 0))

WRAP(clEnqueueSVMMemcpy, (cl_bool blocks, void *to, const void *from, size_t size),
     (blocks, to, from, size), add_transfer(&call, blocks, "Copy SVM", size))

WRAP(clEnqueueSVMMemFill, (void *to, const void *pattern, size_t pattern_size, size_t size),
     (to, pattern, pattern_size, size), add_work(&call, BATCH_MEMSET, "Fill SVM", size))

WRAP(clEnqueueSVMMap, (cl_bool blocks, cl_map_flags flags, void *memory, size_t size),
     (blocks, flags, memory, size), add_transfer(&call, blocks, "Map SVM", size))

WRAP(clEnqueueSVMUnmap, (void *memory), (memory), add_work(&call, BATCH_COPY, "Unmap SVM", 0))

WRAP(clEnqueueSVMMigrateMem,
     (cl_uint count, const void **memories, const size_t *sizes, cl_mem_migration_flags flags),
     (count, memories, sizes, flags), add_work(&call, BATCH_COPY, "Migrate SVM", 0))

WRAP_MAP(clEnqueueMapBuffer,
	 (cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size),
	 (buffer, blocks, flags, offset, size), add_transfer(&call, blocks, "Map buffer", size))

WRAP_MAP(clEnqueueMapImage,
	 (cl_mem image, cl_bool blocks, cl_map_flags flags, const size_t *origin,
	  const size_t *region, size_t *row, size_t *slice),
	 (image, blocks, flags, origin, region, row, slice),
	 add_transfer(&call, blocks, "Map image", count_bytes(image, region)))

DECLARE(next, clFinish);
static cl_int wrap_clFinish(cl_command_queue queue)
{
	uint64_t called_ns = shim_recording() ? layer_time_ns() : 0;
	cl_int status = next.clFinish(queue);

	if (called_ns && status == CL_SUCCESS)
		commands_note_queue(queue, called_ns);
	return status;
}

DECLARE(next, clWaitForEvents);
static cl_int wrap_clWaitForEvents(cl_uint count, const cl_event *events)
{
	cl_int status = next.clWaitForEvents(count, events);

	if (status == CL_SUCCESS && shim_recording())
		commands_note_events(count, events);
	return status;
}

/* The runtime's functions of cl_intel_unified_shared_memory, once the program has fetched them. */
static struct {
	__typeof__(next.clEnqueueSVMMemcpy) clEnqueueMemcpyINTEL;
	__typeof__(next.clEnqueueSVMMemFill) clEnqueueMemFillINTEL;
	cl_int (*clEnqueueMemsetINTEL)(cl_command_queue, void *, cl_int, size_t, WAIT_LIST);
	cl_int (*clEnqueueMigrateMemINTEL)(cl_command_queue, const void *, size_t,
					   cl_mem_migration_flags, WAIT_LIST);
} fetched;

WRAP_FROM(fetched, clEnqueueMemcpyINTEL, (cl_bool blocks, void *to, const void *from, size_t size),
	  (blocks, to, from, size), add_transfer(&call, blocks, "Copy USM", size))

WRAP_FROM(fetched, clEnqueueMemFillINTEL,
	  (void *to, const void *pattern, size_t pattern_size, size_t size),
	  (to, pattern, pattern_size, size), add_work(&call, BATCH_MEMSET, "Fill USM", size))

WRAP_FROM(fetched, clEnqueueMemsetINTEL, (void *to, cl_int value, size_t size), (to, value, size),
	  add_work(&call, BATCH_MEMSET, "Fill USM", size))

WRAP_FROM(fetched, clEnqueueMigrateMemINTEL,
	  (const void *memory, size_t size, cl_mem_migration_flags flags), (memory, size, flags),
	  add_work(&call, BATCH_COPY, "Migrate USM", size))

void *enqueue_wrap_extension(const char *name, void *function)
{
#define EXTENSION(name)                                                                            \
	{                                                                                          \
#name, (void **)&fetched.name, wrap_##name                                         \
	}
	static const struct {
		const char *name;
		void **target, *wrapper;
	} known[] = { EXTENSION(clEnqueueMemcpyINTEL), EXTENSION(clEnqueueMemFillINTEL),
		      EXTENSION(clEnqueueMemsetINTEL), EXTENSION(clEnqueueMigrateMemINTEL) };

	for (size_t i = 0; i < COUNT_OF(known); i++) {
		void *target = NULL;

		if (strcmp(name, known[i].name) == 0 &&
		    (__atomic_compare_exchange_n(known[i].target, &target, function, false,
						 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) ||
		     target == function))
			return known[i].wrapper;
	}
	return NULL;
}

void enqueue_intercept(cl_icd_dispatch *dispatch)
{
	dispatch->clFinish = wrap_clFinish;
	dispatch->clWaitForEvents = wrap_clWaitForEvents;
	dispatch->clEnqueueNDRangeKernel = wrap_clEnqueueNDRangeKernel;
	dispatch->clEnqueueTask = wrap_clEnqueueTask;
	dispatch->clEnqueueNativeKernel = wrap_clEnqueueNativeKernel;
	dispatch->clEnqueueReadBuffer = wrap_clEnqueueReadBuffer;
	dispatch->clEnqueueWriteBuffer = wrap_clEnqueueWriteBuffer;
	dispatch->clEnqueueCopyBuffer = wrap_clEnqueueCopyBuffer;
	dispatch->clEnqueueFillBuffer = wrap_clEnqueueFillBuffer;
	dispatch->clEnqueueReadBufferRect = wrap_clEnqueueReadBufferRect;
	dispatch->clEnqueueWriteBufferRect = wrap_clEnqueueWriteBufferRect;
	dispatch->clEnqueueCopyBufferRect = wrap_clEnqueueCopyBufferRect;
	dispatch->clEnqueueReadImage = wrap_clEnqueueReadImage;
	dispatch->clEnqueueWriteImage = wrap_clEnqueueWriteImage;
	dispatch->clEnqueueCopyImage = wrap_clEnqueueCopyImage;
	dispatch->clEnqueueCopyImageToBuffer = wrap_clEnqueueCopyImageToBuffer;
	dispatch->clEnqueueCopyBufferToImage = wrap_clEnqueueCopyBufferToImage;
	dispatch->clEnqueueFillImage = wrap_clEnqueueFillImage;
	dispatch->clEnqueueUnmapMemObject = wrap_clEnqueueUnmapMemObject;
	dispatch->clEnqueueMigrateMemObjects = wrap_clEnqueueMigrateMemObjects;
	dispatch->clEnqueueSVMMemcpy = wrap_clEnqueueSVMMemcpy;
	dispatch->clEnqueueSVMMemFill = wrap_clEnqueueSVMMemFill;
	dispatch->clEnqueueSVMMap = wrap_clEnqueueSVMMap;
	dispatch->clEnqueueSVMUnmap = wrap_clEnqueueSVMUnmap;
	dispatch->clEnqueueSVMMigrateMem = wrap_clEnqueueSVMMigrateMem;
	dispatch->clEnqueueMapBuffer = wrap_clEnqueueMapBuffer;
	dispatch->clEnqueueMapImage = wrap_clEnqueueMapImage;
}
