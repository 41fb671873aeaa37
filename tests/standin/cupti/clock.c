/* CUPTI's clock: CLOCK_REALTIME, unless a mode bends it or a client brings its own. */
#include "cupti/tracer.h"

static uint64_t origin_ns, realtime_lead_ns;
static _Atomic CUpti_TimestampCallbackFunc client_clock;
static _Atomic bool rival_clock;

void clock_start(void)
{
	uint64_t narrowest_ns = UINT64_MAX;

	/* The thread may be preempted between two readings, so keep the tightest of several. */
	for (int round = 0; round < 8; round++) {
		uint64_t before_ns = clock_read_ns(CLOCK_MONOTONIC);
		uint64_t real_ns = clock_read_ns(CLOCK_REALTIME);
		uint64_t width_ns = clock_read_ns(CLOCK_MONOTONIC) - before_ns;

		if (width_ns < narrowest_ns) {
			narrowest_ns = width_ns;
			origin_ns = before_ns + width_ns / 2;
			realtime_lead_ns = real_ns - origin_ns;
		}
	}
}

uint64_t clock_from_monotonic(uint64_t time_ns)
{
	if (rival_clock)
		return time_ns * 3; /* like the cycle counter that PyTorch registers */
	if (client_clock)
		return client_clock() + time_ns - clock_read_ns(CLOCK_MONOTONIC);
	return time_ns + realtime_lead_ns + machine.modes.clock_offset_ns +
	       (int64_t)(time_ns - origin_ns) * machine.modes.clock_drift_ppm / 1000000;
}

void clock_hand_to_rival(void)
{
	rival_clock = true;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	uint64_t pinned_ns = machine_thread.pinned_ns;

	library_enter(__func__);
	if (!timestamp)
		return CUPTI_ERROR_INVALID_PARAMETER;
	*timestamp = clock_from_monotonic(pinned_ns ? pinned_ns : clock_read_ns(CLOCK_MONOTONIC));
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
	CUptiResult status = library_enter_to_change(__func__);

	if (status || !clock)
		return status ? status : CUPTI_ERROR_INVALID_PARAMETER;
	if (machine.counts.enabled_kinds)
		machine_breach("a clock was registered after an activity kind was enabled");
	if (atomic_exchange(&client_clock, clock) || rival_clock)
		machine_breach("a clock was registered a second time");
	return CUPTI_SUCCESS;
}
