#include "agent/coverage.h"

#include "formats/words.h"
#include "profile/totals.h"

#include <stdarg.h>

enum {
	MOST_NAMED = 20
};

struct telling {
	struct profile *profile;
	uint64_t count, unnamed_ns;
	bool done;
};

bool coverage_note(struct profile *profile, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return profile_add_note(profile, profile_text(profile, text, strlen(text)));
}

static bool add_gap(struct profile *profile, struct profile_gap gap)
{
	struct profile_gap *gaps;
	size_t place;

	if (!array_push(&profile->gaps, gap))
		return false;
	gaps = profile->gaps.items;
	for (place = profile->gaps.count - 1; place; place--) {
		if (gaps[place - 1].source < gap.source ||
		    (gaps[place - 1].source == gap.source &&
		     gaps[place - 1].start_ns < gap.start_ns))
			break;
		gaps[place] = gaps[place - 1];
	}
	gaps[place] = gap;
	profile->sources.items[gap.source].gap_ns += gap.end_ns - gap.start_ns;
	return true;
}

static bool stretch(struct profile *profile, size_t first_source, struct query_span span)
{
	struct profile_source *sources = profile->sources.items;
	size_t earliest = first_source, latest = first_source;

	for (size_t i = first_source; i < profile->sources.count; i++) {
		earliest = sources[i].start_ns < sources[earliest].start_ns ? i : earliest;
		latest = sources[i].end_ns > sources[latest].end_ns ? i : latest;
	}
	if (span.from_ns && span.from_ns < sources[earliest].start_ns) {
		if (!add_gap(profile, (struct profile_gap){ span.from_ns,
							    sources[earliest].start_ns, earliest }))
			return false;
		sources[earliest].start_ns = span.from_ns;
	}
	if (span.to_ns != UINT64_MAX && span.to_ns > sources[latest].end_ns) {
		if (!add_gap(profile,
			     (struct profile_gap){ sources[latest].end_ns, span.to_ns, latest }))
			return false;
		sources[latest].end_ns = span.to_ns;
	}
	return true;
}

static bool add_empty_source(struct profile *profile, struct query_span span)
{
	const char *none = profile_text(profile, "", 0);
	uint64_t time_ns = span.from_ns ?: span.to_ns == UINT64_MAX ? 0 : span.to_ns;

	return none && array_push(&profile->sources,
				  (struct profile_source){ none, none, none, none, none,
							   .start_ns = time_ns, .end_ns = time_ns,
							   .complete = true });
}

static void tell(void *context, uint64_t start_ns, uint64_t end_ns)
{
	struct telling *telling = context;

	if (++telling->count > MOST_NAMED)
		telling->unnamed_ns += end_ns - start_ns;
	else
		telling->done &=
			coverage_note(telling->profile, PROFILE_GAP_NOTE " for %s, from %s to %s.",
				      words_duration(end_ns - start_ns).text,
				      words_time(start_ns).text, words_time(end_ns).text);
}

/* Another host's history may be in the same profile, and must not hide this one's gaps. */
static bool tell_gaps(struct profile *profile, size_t first_source, struct query_span span)
{
	struct profile own = { .from_ns = span.from_ns, .to_ns = span.to_ns };
	struct telling telling = { .profile = profile, .done = true };

	own.sources.items = profile->sources.items + first_source;
	own.sources.count = profile->sources.count - first_source;
	for (size_t i = 0; i < profile->gaps.count; i++) {
		struct profile_gap gap = profile->gaps.items[i];

		if (gap.source >= first_source) {
			gap.source -= first_source;
			telling.done &= array_push(&own.gaps, gap);
		}
	}
	telling.done = totals_each_gap(&own, tell, &telling) && telling.done;
	free(own.gaps.items);
	if (telling.count > MOST_NAMED)
		telling.done &=
			coverage_note(profile, PROFILE_GAP_NOTE " for %s in all, in %s.",
				      words_duration(telling.unnamed_ns).text,
				      words_counted(telling.count - MOST_NAMED, "later gap").text);
	return telling.done;
}

bool coverage_show(struct profile *profile, size_t first_source, struct query_span span)
{
	return (profile->sources.count > first_source || add_empty_source(profile, span)) &&
	       stretch(profile, first_source, span) && tell_gaps(profile, first_source, span);
}
