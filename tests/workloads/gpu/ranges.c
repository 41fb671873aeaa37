/* NVTX ranges, through the toolkit's real header. Each kernel is named for what is open around it.
 */
#include "steps.h"

#include <nvtx3/nvToolsExt.h>

static void *end_range(void *id)
{
	nvtxRangePushA("elsewhere");
	launch("in_elsewhere", 1000);
	nvtxRangeEnd((uintptr_t)id);
	return NULL; /* with its own range still open */
}

static void use_domain(void)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
	nvtxEventAttributes_t event = {
		.version = NVTX_VERSION,
		.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
		.message.registered = nvtxDomainRegisterStringA(domain, "AllReduce"),
	};

	nvtxRangePushW(L"gr\u00f6\u00dfe \U0001f600");
	nvtxDomainRangePushEx(domain, &event);
	launch("in_wide_and_domain", 1000);
	nvtxRangePop();
	launch("in_domain", 1000);
	nvtxDomainRangePop(domain);
	nvtxDomainDestroy(domain);
}

FRAME void step_ranges(long count)
{
	while (count--) {
		char *name = strdup("step");
		nvtxRangeId_t request;

		/* The program's text is its own again as soon as the call returns. */
		nvtxRangePushA(name);
		explicit_bzero(name, strlen(name));
		free(name);
		nvtxRangePushA("forward");
		launch("in_step_forward", 1000);
		nvtxRangePop();
		request = nvtxRangeStartA("request");
		launch("in_step_request", 1000);
		nvtxRangePop();
		launch("in_request", 1000);
		pthread_join(start_thread(end_range, (long)request), NULL);
		nvtxRangeEnd(request);
		nvtxRangePop();
		launch("in_nothing", 1000);
		use_domain();
	}
}

FRAME void step_deep_ranges(long count)
{
	for (long level = 0; level < count; level++)
		require(nvtxRangePushA("level") == level);
	launch("deep", 1000);
	for (long level = count - 1; level > 0; level--)
		require(nvtxRangePop() == level);
	launch("shallow", 1000);
	nvtxRangePop();
}

void step_push(long count)
{
	while (count--)
		nvtxRangePushA("epoch");
}
