/* What a back end reports, on its way to the outbox. */
#include "shim/state.h"

uint32_t shim_recording(void)
{
	return atomic_load_explicit(&state->recording, memory_order_acquire);
}

static struct outbox *lock_outbox(void)
{
	pthread_mutex_lock(&state->outbox.lock);
	return &state->outbox;
}

static void unlock_outbox(void)
{
	pthread_mutex_unlock(&state->outbox.lock);
}

void shim_set_status(enum batch_status status, const char *text)
{
	struct outbox *outbox = lock_outbox();

	if (!outbox->status) {
		outbox->status = status;
		snprintf(outbox->status_text, sizeof(outbox->status_text), "%s", text);
	}
	unlock_outbox();
}

void shim_fail(enum batch_status status, const char *text)
{
	state->recording = 0;
	shim_set_status(status, text);
}

void shim_add_operations(const struct shim_operation *operations, size_t count)
{
	struct outbox *outbox = lock_outbox();

	/* Launches go first, so that the collector seldom has to hold their work back. */
	threads_collect();
	for (size_t i = 0; i < count; i++)
		outbox_add_operation(outbox, &operations[i].record, operations[i].name);
	unlock_outbox();
}

void shim_add_device(uint32_t number, const uint8_t uuid[16], const char *name)
{
	struct batch_device device = { { BATCH_DEVICE, 0, sizeof(device) }, .number = number };
	struct outbox *outbox;

	memcpy(device.uuid, uuid, sizeof(device.uuid));
	memcpy(device.name, name, strnlen(name, sizeof(device.name) - 1));
	outbox = lock_outbox();
	if (number < BATCH_DEVICES_MOST && outbox->device_count < BATCH_DEVICES_MOST)
		outbox->devices[outbox->device_count++] = device;
	unlock_outbox();
}

void shim_add_losses(const struct batch_totals *losses)
{
	struct batch_totals *totals = &lock_outbox()->header.totals;

	totals->dropped_operations += losses->dropped_operations;
	totals->foreign_buffers += losses->foreign_buffers;
	totals->broken_buffers += losses->broken_buffers;
	unlock_outbox();
}

struct shim_instant shim_read_clocks(uint64_t (*read_device_ns)(void))
{
	struct shim_instant best = { 0 };
	uint64_t narrowest_ns = UINT64_MAX, before_ns = monotonic_ns();

	/* The thread may be preempted between two readings, so keep the tightest of a few. */
	for (int round = 0; round < 4; round++) {
		uint64_t device_ns = read_device_ns(), after_ns = monotonic_ns();

		if (after_ns - before_ns < narrowest_ns) {
			narrowest_ns = after_ns - before_ns;
			best = (struct shim_instant){ device_ns, before_ns + narrowest_ns / 2 };
		}
		before_ns = after_ns;
	}
	return best;
}

void shim_set_clocks(struct shim_instant instant)
{
	struct batch_header *header = &lock_outbox()->header;

	if (instant.host_ns > header->host_clock_ns) {
		header->device_clock_ns = instant.device_ns;
		header->host_clock_ns = instant.host_ns;
	}
	unlock_outbox();
}
