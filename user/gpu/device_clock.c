/* The process chooses every number here, so sums wrap, and results are checked at the end. */
#include "gpu/device_clock.h"

#include "base/clock.h"
#include "base/common.h"

/* Less than this is the probe's own delay. More is a time namespace. */
#define PROBE_DELAY_MOST_NS (100 * NS_PER_MS)
#define READING_GAP_NS (50 * NS_PER_MS)
#define JITTER_NS (20 * NS_PER_US)
#define NOISE_NS (2 * NS_PER_US) /* of reading two clocks in turn */
#define FUTURE_MOST_NS NS_PER_SECOND
#define AGE_MOST_NS (NS_PER_SECOND * 24 * 3600)

/* What the device's clock has lost between two readings. */
static int64_t slip_ns(struct clock_reading older, struct clock_reading newer)
{
	return (newer.host_ns - older.host_ns) - (newer.device_ns - older.device_ns);
}

/* NTP slews a clock by far less than 1/64. */
static bool was_stepped(struct clock_reading older, struct clock_reading newer)
{
	int64_t slip = slip_ns(older, newer);
	int64_t most = (newer.host_ns - older.host_ns) / 64 + JITTER_NS;

	return slip > most || slip < -most;
}

static void add_reading(struct device_clock *clock, struct clock_reading reading)
{
	struct clock_reading *readings = clock->readings;
	uint64_t slip = slip_ns(readings[0], reading);

	/* Following the noise would open gaps between operations that abut. Drift adds up past it.
	 */
	if (clock->count && slip + NOISE_NS <= 2 * NOISE_NS &&
	    reading.device_ns >= readings[0].device_ns)
		reading.host_ns -= slip;
	/* Batches can come by the thousand in a second, and must not push the history out. */
	if (clock->count < 2 || readings[0].host_ns - readings[1].host_ns >= READING_GAP_NS ||
	    was_stepped(readings[1], readings[0]) || was_stepped(readings[0], reading)) {
		clock->count = MIN(clock->count + 1, DEVICE_CLOCK_READINGS);
		memmove(readings + 1, readings, (clock->count - 1) * sizeof(*readings));
	}
	readings[0] = reading;
}

void device_clock_update(struct device_clock *clock, const struct batch_header *header,
			 uint64_t time_ns)
{
	int64_t lag_ns = time_ns - header->sent_ns;

	if (!clock->now_ns || lag_ns < clock->least_lag_ns)
		clock->least_lag_ns = lag_ns;
	clock->now_ns = time_ns;
	if (header->device_clock_ns && header->host_clock_ns > clock->readings[0].host_ns)
		add_reading(clock, (struct clock_reading){ header->device_clock_ns,
							   header->host_clock_ns });
}

static uint64_t extend(struct clock_reading reading, uint64_t device_ns)
{
	return reading.host_ns + (device_ns - reading.device_ns);
}

/* False unless the device's clock showed this time at some point between the readings. */
static bool interpolate(struct clock_reading older, struct clock_reading newer, uint64_t device_ns,
			uint64_t *host_ns)
{
	uint64_t elapsed_ns = newer.host_ns - older.host_ns, since_ns = device_ns - older.device_ns;
	uint64_t span_ns = newer.device_ns - older.device_ns;

	if (was_stepped(older, newer)) {
		bool after_step = newer.device_ns - device_ns <= elapsed_ns;

		*host_ns = extend(after_step ? newer : older, device_ns);
		return after_step || since_ns <= elapsed_ns;
	}
	if (since_ns >= span_ns || span_ns > AGE_MOST_NS)
		return false;
	*host_ns = extend(older, device_ns) +
		   (int64_t)((double)slip_ns(older, newer) * (double)since_ns / (double)span_ns);
	return true;
}

static uint64_t to_host(const struct device_clock *clock, uint64_t device_ns, uint64_t now_ns)
{
	const struct clock_reading *readings = clock->readings;
	uint64_t host_ns = extend(readings[0], device_ns), between_ns;

	if (host_ns >= readings[0].host_ns && host_ns <= now_ns)
		return host_ns;
	for (unsigned i = 1; i < clock->count; i++)
		if (interpolate(readings[i], readings[i - 1], device_ns, &between_ns))
			return between_ns;
	if (device_ns < readings[clock->count - 1].device_ns)
		return extend(readings[clock->count - 1], device_ns);
	return host_ns;
}

bool device_clock_convert(const struct device_clock *clock, uint64_t device_ns, uint64_t *time_ns)
{
	uint64_t shift_ns = clock->least_lag_ns, result_ns;

	if (!device_ns || !clock->count)
		return false;
	if (shift_ns < PROBE_DELAY_MOST_NS)
		shift_ns = 0;
	result_ns = to_host(clock, device_ns, clock->now_ns - shift_ns) + shift_ns;
	if (result_ns > clock->now_ns + FUTURE_MOST_NS || result_ns + AGE_MOST_NS < clock->now_ns)
		return false;
	*time_ns = result_ns;
	return true;
}
