#include "formats/wait_words.h"

#include "base/clock.h"
#include "profile/wait_places.h"

enum {
	CALLER_WIDTH = 100,
	/* More processes than this are a machine's, most of which are meant to sleep. */
	HINTED_PROCESSES = 8,
};

struct words wait_words_total(const struct report *report)
{
	const struct totals *totals = report->totals;
	struct words waits = words_duration(totals->waits.total_ns);

	if (report->shape.metric == METRIC_WAIT)
		return words_of("%s off the CPU", waits.text);
	return words_of("%s on the CPU and %s off it", words_duration(totals->cpu_ns).text,
			waits.text);
}

struct words wait_words_states(const struct totals *totals)
{
	struct words result =
		words_of("%s off the CPU", words_duration(totals->waits.total_ns).text);
	const char *joint = ":";

	for (enum wait_state state = 0; state < WAIT_STATES; state++) {
		if (!totals->waits.state_ns[state])
			continue;
		result = words_of("%s%s %s %s", result.text, joint,
				  words_duration(totals->waits.state_ns[state]).text,
				  wait_state_name(state));
		joint = ",";
	}
	return totals->waits.count ? result : (struct words){ "" };
}

struct words wait_words_on_emptiness(const struct report *report)
{
	if (report->totals->waits.count)
		return (struct words){ "" };
	if (report->profile->removed_wait_ns)
		return words_of("No waits: the filters removed them all.");
	return words_of("No waits: they are recorded only with --wait.");
}

struct words wait_words_on_filters(const struct report *report)
{
	const struct profile *profile = report->profile;
	uint64_t all_ns = profile->removed_wait_ns + report->totals->waits.total_ns;
	uint64_t all = profile->removed_samples + report->totals->samples;
	struct words samples = { "" };

	if (report->shape.metric == METRIC_WALL)
		samples = words_of(" and %s of %s", words_share(profile->removed_samples, all).text,
				   words_counted(all, "sample").text);
	return words_of("Filters removed %s of %s of waits%s.",
			words_share(profile->removed_wait_ns, all_ns).text,
			words_duration(all_ns).text, samples.text);
}

struct words wait_words_hint(const struct report *report)
{
	const struct profile *profile = report->profile;
	const struct totals *totals = report->totals;
	const struct wait_totals *waits = &totals->waits;

	if (metric_has_waits(report->shape.metric)) {
		if (waits->idle_ns > waits->total_ns / 2 && waits->idle_ns < waits->total_ns)
			return words_of("%s of the waiting is by threads that did next to no work; "
					"--active leaves them out.",
					words_share(waits->idle_ns, waits->total_ns).text);
	} else if (waits->count) {
		return words_of(
			"--metric wait shows where threads waited, and wall adds CPU time.");
	} else if (profile->sources.count == 1 && profile->sources.items[0].rate_hz &&
		   !profile->filtered && totals->processes <= HINTED_PROCESSES &&
		   totals->duration_ns >= NS_PER_SECOND &&
		   totals->cpu_ns < totals->duration_ns / 2) {
		return words_of("The target was mostly off the CPU. `record --wait` shows where it "
				"waits.");
	}
	return (struct words){ "" };
}

static bool print_place(const struct report *report, const struct wait_place *place,
			uint64_t whole_ns, FILE *out)
{
	const struct profile *profile = report->profile;
	AUTO_FREE char *caller =
		profile_frame_text(&profile->frames.items[place->frames.caller], false);

	if (!caller)
		return false;
	fprintf(out, "%7s %10s  %-15s  ", words_share(place->total_ns, whole_ns).text,
		words_duration(place->total_ns).text, wait_state_name(place->state));
	if (place->frames.caller || !place->frames.kernel)
		fprintf(out, "%.*s%s", words_prefix_size(caller, CALLER_WIDTH), caller,
			place->frames.kernel ? " > " : "");
	if (place->frames.kernel)
		fputs(profile->frames.items[place->frames.kernel].name, out);
	if (place->waker)
		fprintf(out, ", woken by %s (%s)", profile->threads.items[place->waker].name,
			words_share(place->waker_ns, place->total_ns).text);
	fputs("\n", out);
	return true;
}

bool wait_words_print_places(const struct report *report, FILE *out)
{
	const struct totals *totals = report->totals;
	uint64_t whole_ns =
		totals->waits.total_ns + (report->shape.metric == METRIC_WALL ? totals->cpu_ns : 0);
	struct wait_places found = { 0 };
	bool done;

	if (!metric_has_waits(report->shape.metric) || !totals->waits.count)
		return true;
	done = wait_places_find(report->profile, &found);
	fprintf(out, "\n%7s %10s  %-15s  Where threads waited\n", "Share", "Time", "State");
	for (size_t i = 0; done && i < MIN(found.places.count, report->top); i++)
		done = print_place(report, &found.places.items[i], whole_ns, out);
	if (found.places.count > report->top)
		fprintf(out, "  and %s more; --top sets how many are shown\n",
			words_count(found.places.count - report->top).text);
	free(found.places.items);
	return done;
}

void wait_words_add_summary(yajl_gen json, const struct totals *totals)
{
	json_open_object(json, "waits");
	json_integer(json, "count", totals->waits.count);
	json_integer(json, "total_ns", totals->waits.total_ns);
	json_integer(json, "whole_stacks_ns", totals->waits.whole_ns);
	json_integer(json, "estimated_ns", totals->waits.estimated_ns);
	for (enum wait_state state = 0; state < WAIT_STATES; state++)
		json_integer(json, words_of("%s_ns", wait_state_name(state)).text,
			     totals->waits.state_ns[state]);
	yajl_gen_map_close(json);
}
