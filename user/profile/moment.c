#include "profile/moment.h"

#include "base/clock.h"
#include "base/common.h"

#include <ctype.h>

/* Reads hours and minutes, then any seconds and their fraction. Returns the rest, or NULL. */
static const char *parse_clock(const char *text, struct tm *time, uint64_t *fraction_ns)
{
	text = strptime(text, "%H:%M", time);
	if (!text || *text != ':')
		return text;
	text = strptime(text, ":%S", time);
	if (!text || (*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
		return text;
	for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++text); unit /= 10)
		*fraction_ns += (*text - '0') * unit;
	return text;
}

static bool is_real_date(struct tm time)
{
	int day = time.tm_mday;

	return timegm(&time) >= 0 && time.tm_mday == day && time.tm_year < 200;
}

static bool parse_date(const char *text, uint64_t *wall_ns)
{
	struct tm time = { .tm_isdst = -1 }, zone = { 0 };
	uint64_t fraction_ns = 0;
	time_t seconds;

	text = strptime(text, "%Y-%m-%d", &time);
	if (!text || !is_real_date(time))
		return false;
	if (*text == 'T' || *text == 't' || *text == ' ')
		text = parse_clock(text + 1, &time, &fraction_ns);
	if (text && *text) {
		text = strptime(strcmp(text, "z") ? text : "Z", "%z", &zone);
		seconds = timegm(&time) - zone.tm_gmtoff;
	} else {
		seconds = mktime(&time);
	}
	*wall_ns = MAX(seconds, 0) * NS_PER_SECOND + fraction_ns;
	return text && !*text;
}

bool moment_parse(const char *text, uint64_t now_ns, struct moment *moment)
{
	struct tm time = { 0 };
	uint64_t ns = 0;
	const char *rest = parse_clock(text, &time, &ns);

	if (rest && !*rest) {
		ns += ((time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec) * NS_PER_SECOND;
		*moment = (struct moment){ MOMENT_OF_DAY, ns };
	} else if (duration_parse(text + (*text == '+'), &ns)) {
		*moment = (struct moment){ MOMENT_OFFSET, ns };
	} else if (*text == '-' && duration_parse(text + 1, &ns)) {
		*moment = (struct moment){ MOMENT_WALL, now_ns - MIN(ns, now_ns) };
	} else if (parse_date(text, &ns)) {
		*moment = (struct moment){ MOMENT_WALL, ns };
	} else {
		return false;
	}
	return true;
}

static uint64_t nearest_occurrence(uint64_t of_day_ns, uint64_t start_ns, uint64_t end_ns)
{
	uint64_t best_ns = 0, best_distance = UINT64_MAX;
	time_t last = end_ns / NS_PER_SECOND;

	for (int day = -1; day <= 1; day++) {
		int second = of_day_ns / NS_PER_SECOND;
		uint64_t ns, distance;
		struct tm time;
		time_t seconds;

		localtime_r(&last, &time);
		time.tm_mday += day;
		time.tm_hour = second / 3600;
		time.tm_min = second / 60 % 60;
		time.tm_sec = second % 60;
		time.tm_isdst = -1;
		seconds = mktime(&time);
		ns = MAX(seconds, 0) * NS_PER_SECOND + of_day_ns % NS_PER_SECOND;
		distance = ns < start_ns ? start_ns - ns : ns > end_ns ? ns - end_ns : 0;
		if (distance <= best_distance) {
			best_ns = ns;
			best_distance = distance;
		}
	}
	return best_ns;
}

uint64_t moment_resolve(const struct moment *moment, uint64_t start_ns, uint64_t end_ns)
{
	if (moment->kind == MOMENT_OF_DAY)
		return nearest_occurrence(moment->ns, start_ns, end_ns);
	return moment->kind == MOMENT_OFFSET ? start_ns + moment->ns : moment->ns;
}
