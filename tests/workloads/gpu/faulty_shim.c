/* Sends two malformed batches and two that cannot be copied, and then a sound one. */
#include "bpf/batch.h"
#include "shim/probes.h"

static _Alignas(8) char junk[2 * PROBE_BATCH_MOST];

__attribute__((visibility("default"))) int InitializeInjection(void)
{
	static bool called;
	struct {
		struct batch_header header;
		struct batch_record name;
		char text[4];
		struct batch_operation operation;
	} batch = {
		.header = { BATCH_MAGIC, BATCH_VERSION, sizeof(batch.header), sizeof(batch),
			    BATCH_CUDA, BATCH_EXITING, 1 },
		.name = { BATCH_NAME, 0, 8 },
		.text = "ok",
		.operation = { { BATCH_OPERATION, BATCH_KERNEL, sizeof(batch.operation) } },
	};

	if (called)
		return 1;
	called = true;
	while (!probes_are_attached())
		usleep(1000);
	batch.header.device_clock_ns = batch.header.host_clock_ns = monotonic_ns();
	batch.header.sent_ns = batch.operation.end_ns = batch.header.host_clock_ns;
	batch.operation.start_ns = batch.operation.end_ns - 123;

	probes_fire_batch(memset(junk, 0x5a, sizeof(junk)), 4096);
	probes_fire_batch(&batch, sizeof(batch) - 8);
	probes_fire_batch(junk, sizeof(junk));
	probes_fire_batch(NULL, 96);
	probes_fire_batch(&batch, sizeof(batch));
	return 1;
}
