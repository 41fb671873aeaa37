/*
 * The API calls that queue work. A runtime call wraps the driver's: the outermost is the launch,
 * and it is noted as it returns, so that taking its stack does not delay its work.
 */
#include "shim/cuda/backend.h"

#define IDS_MOST 2048

/* What a function launches, and how its parameters begin. */
enum shape {
	NO_LAUNCH,
	TEARDOWN,	  /* launches nothing, but destroys a context and perhaps its records */
	KERNEL,		  /* in a way that we do not read */
	KERNEL_WITH_GRID, /* struct cuda_kernel_parameters */
	KERNEL_WITH_CONFIG,
	GRAPH,
	TRANSFER,
	TRANSFER_WITH_SIZE,
	TRANSFER_WITH_DIRECTION,
};

/* By a function's name, less its suffixes. The first match counts; `*` stands for any ending. */
static const struct {
	const char *name;
	enum shape shape;
} patterns[] = {
	{ "cudaDeviceReset", TEARDOWN },
	{ "cuDevicePrimaryCtxReset", TEARDOWN },
	{ "cuCtxDestroy", TEARDOWN },
	{ "cudaLaunchHostFunc*", NO_LAUNCH },
	{ "cuLaunchHostFunc*", NO_LAUNCH },
	{ "cudaLaunchKernel", KERNEL_WITH_GRID },
	{ "cudaLaunchCooperativeKernel", KERNEL_WITH_GRID },
	{ "cuLaunchKernel", KERNEL_WITH_GRID },
	{ "cuLaunchCooperativeKernel", KERNEL_WITH_GRID },
	{ "cudaLaunchKernelExC", KERNEL_WITH_CONFIG },
	{ "cuLaunchKernelEx", KERNEL_WITH_CONFIG },
	{ "cudaLaunch*", KERNEL },
	{ "__cudaLaunch*", KERNEL },
	{ "cuLaunch*", KERNEL },
	{ "cudaGraphLaunch*", GRAPH },
	{ "cuGraphLaunch*", GRAPH },
	{ "cudaMemcpy", TRANSFER_WITH_DIRECTION },
	{ "cudaMemcpyAsync", TRANSFER_WITH_DIRECTION },
	{ "cudaMemset", TRANSFER_WITH_SIZE },
	{ "cudaMemsetAsync", TRANSFER_WITH_SIZE },
	{ "cuMemcpyAsync", TRANSFER_WITH_SIZE },
	{ "cudaMemcpy*", TRANSFER },
	{ "cudaMemset*", TRANSFER },
	{ "cuMemcpy*", TRANSFER },
	{ "cuMemset*", TRANSFER },
};

/* For the driver's functions, then the runtime's. */
static _Atomic uint8_t shapes[2 * IDS_MOST];

static uint32_t api_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	return (domain == CUPTI_CB_DOMAIN_RUNTIME_API) * IDS_MOST + id;
}

static enum shape shape_of(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(patterns); i++) {
		size_t length = strcspn(patterns[i].name, "*");

		if (strncmp(name, patterns[i].name, length) == 0 &&
		    (patterns[i].name[length] || !name[length] || name[length] == '_'))
			return patterns[i].shape;
	}
	return NO_LAUNCH;
}

/* Ids are chosen by name, so that a later release's new functions are covered too. */
CUptiResult calls_enable(CUpti_SubscriberHandle subscriber, bool enabled)
{
	CUptiResult failure = CUPTI_SUCCESS;
	bool any = false;

	for (uint32_t api = 0; api < COUNT_OF(shapes); api++) {
		CUpti_CallbackDomain domain =
			api < IDS_MOST ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
		const char *name = NULL;

		if (enabled && !cupti.GetCallbackName(domain, api % IDS_MOST, &name) && name)
			poke(shapes[api], shape_of(name));
		if (peek(shapes[api])) {
			failure = cupti.EnableCallback(enabled, subscriber, domain, api % IDS_MOST);
			any |= !failure;
		}
	}
	/* Older releases do not have it. */
	cupti.EnableCallback(enabled, subscriber, STATE_DOMAIN, STATE_FATAL_ERROR);
	return any ? CUPTI_SUCCESS : failure;
}

static uint64_t count_blocks(const uint32_t grid[3])
{
	return (uint64_t)grid[0] * grid[1] * grid[2];
}

/* A kernel is known by its handle: its name costs more to read, and is not always given. */
static void read_parameters(struct shim_call *call, enum shape shape, const void *parameters)
{
	const struct cuda_kernel_parameters *kernel = parameters;
	const struct cuda_config_parameters *config = parameters;
	const struct cuda_transfer_parameters *transfer = parameters;

	switch (shape) {
	case KERNEL_WITH_GRID:
		call->work = kernel->function;
		call->size = count_blocks(kernel->grid);
		break;
	case KERNEL_WITH_CONFIG:
		call->work = config->function;
		call->size = config->grid ? count_blocks(config->grid) : 0;
		break;
	case GRAPH:
		call->work = *(const uintptr_t *)parameters;
		break;
	case TRANSFER_WITH_DIRECTION:
		call->work = call->api << 8 | (uint8_t)transfer->direction;
		call->size = transfer->size;
		break;
	case TRANSFER_WITH_SIZE:
		call->work = call->api << 8;
		call->size = transfer->size;
		break;
	default:
		break;
	}
}

static void enter(struct shim_call *call, uint32_t recording, uint32_t api, uint32_t correlation)
{
	/* A call that began in an earlier recording may never have been seen to return. */
	if (call->recording != recording) {
		call->recording = recording;
		call->api = api;
		call->correlation = correlation;
		call->alias_count = 0;
		call->work = call->size = 0;
		call->start_ns = cupti_time_ns();
	} else if (correlation != call->correlation && call->alias_count < SHIM_ALIASES_MOST) {
		call->aliases[call->alias_count++] = correlation;
	}
}

static void leave(struct shim_call *call, uint32_t api, const CUpti_CallbackData *data)
{
	enum shape shape = peek(shapes[api]);
	bool succeeded = !data->functionReturnValue || !*(const int *)data->functionReturnValue;
	bool outermost = api == call->api, of_kernel = shape < GRAPH;

	/* The driver says the most about a kernel or a graph, and the runtime about a transfer. */
	if (succeeded && data->functionParams && (!call->work || (outermost && shape > GRAPH)))
		read_parameters(call, shape, data->functionParams);
	if (!outermost)
		return;
	call->recording = 0;
	if (!succeeded)
		return;
	call->flags = of_kernel ? BATCH_OF_KERNEL : shape == GRAPH ? BATCH_OF_GRAPH : 0;
	if (!call->work && of_kernel && data->symbolName)
		call->work = mix_text(data->symbolName, strlen(data->symbolName));
	if (!call->work)
		call->work = api << 8;
	shim_add_launch(call, cupti_time_ns);
}

void calls_on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const void *given)
{
	const CUpti_CallbackData *data = given;
	uint32_t recording = shim_recording();
	struct shim_call *call;

	(void)unused;
	if (domain == STATE_DOMAIN && id == STATE_FATAL_ERROR) {
		backend_note_fatal_error(((const struct cuda_state_notice *)given)->message);
		return;
	}
	if (!recording || id >= IDS_MOST ||
	    (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API))
		return;
	if (peek(shapes[api_of(domain, id)]) == TEARDOWN) {
		if (data->callbackSite == CUPTI_API_ENTER)
			shim_flush();
		return;
	}
	call = shim_call();
	if (!call)
		return;
	if (data->callbackSite == CUPTI_API_ENTER)
		enter(call, recording, api_of(domain, id), data->correlationId);
	else if (call->recording == recording)
		leave(call, api_of(domain, id), data);
}
