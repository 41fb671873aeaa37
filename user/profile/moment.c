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

/* ISO 8601 without its dashes and colons, as an agent names its files. */
static const char *parse_basic_form(const char *text, struct tm *time)
{
	const char *rest = strptime(text, "%Y%m%dT%H%M", time);

	if (!rest || strspn(text, "0123456789") != strlen("20260131") ||
	    rest != text + strlen("20260131T0310"))
		return NULL;
	return isdigit((unsigned char)*rest) ? strptime(rest, "%S", time) : rest;
}

static const char *parse_day(const char *text, uint64_t now_ns, struct tm *time)
{
	bool yesterday = starts_with(text, "yesterday");
	time_t now = now_ns / NS_PER_SECOND;
	struct tm day;

	if (!yesterday && !starts_with(text, "today"))
		return strptime(text, "%Y-%m-%d", time);
	localtime_r(&now, &day);
	day.tm_mday -= yesterday;
	timegm(&day); /* the day before the first is in another month */
	time->tm_year = day.tm_year;
	time->tm_mon = day.tm_mon;
	time->tm_mday = day.tm_mday;
	return text + strlen(yesterday ? "yesterday" : "today");
}

static bool parse_date(const char *whole, uint64_t now_ns, uint64_t *wall_ns)
{
	struct tm time = { .tm_isdst = -1 }, zone = { 0 };
	const char *text = parse_day(whole, now_ns, &time);
	uint64_t fraction_ns = 0;
	time_t seconds;

	if (!text)
		text = parse_basic_form(whole, &time);
	else if (*text == 'T' || *text == 't' || *text == ' ')
		text = parse_clock(text + 1, &time, &fraction_ns);
	if (!text || !is_real_date(time))
		return false;
	if (*text) {
		bool utc = strcmp(text, "z") == 0 || strcmp(text, " UTC") == 0;

		text = strptime(utc ? "Z" : text, "%z", &zone);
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
	} else if (strcmp(text, "now") == 0) {
		*moment = (struct moment){ MOMENT_WALL, now_ns };
	} else if (parse_date(text, now_ns, &ns)) {
		*moment = (struct moment){ MOMENT_WALL, ns };
	} else {
		return false;
	}
	return true;
}

/* On three days, and twice on one whose clocks go back. */
struct occurrences {
	uint64_t ns[6];
	size_t count;
};

/* Left to itself, mktime picks between a repeated hour's two readings by its previous call. */
static struct occurrences list_occurrences(uint64_t of_day_ns, uint64_t around_ns)
{
	int second = of_day_ns / NS_PER_SECOND;
	time_t around = around_ns / NS_PER_SECOND;
	struct occurrences found = { 0 };

	for (int day = -1; day <= 1; day++) {
		size_t before = found.count;

		for (int summer = 1; summer >= 0; summer--) {
			struct tm time;
			time_t seconds;

			localtime_r(&around, &time);
			time.tm_mday += day;
			time.tm_hour = second / 3600;
			time.tm_min = second / 60 % 60;
			time.tm_sec = second % 60;
			time.tm_isdst = summer;
			seconds = mktime(&time);
			/* A time that the clocks skip is read as standard time. */
			if (time.tm_isdst == summer || (!summer && found.count == before))
				found.ns[found.count++] =
					MAX(seconds, 0) * NS_PER_SECOND + of_day_ns % NS_PER_SECOND;
		}
	}
	return found;
}

static uint64_t nearest_occurrence(uint64_t of_day_ns, uint64_t start_ns, uint64_t end_ns)
{
	struct occurrences found = list_occurrences(of_day_ns, end_ns);
	uint64_t best_ns = 0, best_distance = UINT64_MAX;

	for (size_t i = 0; i < found.count; i++) {
		uint64_t ns = found.ns[i];
		uint64_t distance = ns < start_ns ? start_ns - ns : ns > end_ns ? ns - end_ns : 0;

		if (distance < best_distance || (distance == best_distance && ns > best_ns)) {
			best_ns = ns;
			best_distance = distance;
		}
	}
	return best_ns;
}

uint64_t moment_first_from(const struct moment *of_day, uint64_t time_ns)
{
	struct occurrences found = list_occurrences(of_day->ns, time_ns);
	uint64_t first_ns = UINT64_MAX;

	for (size_t i = 0; i < found.count; i++)
		if (found.ns[i] >= time_ns)
			first_ns = MIN(first_ns, found.ns[i]);
	return first_ns;
}

uint64_t moment_resolve(const struct moment *moment, uint64_t start_ns, uint64_t end_ns)
{
	if (moment->kind == MOMENT_OF_DAY)
		return nearest_occurrence(moment->ns, start_ns, end_ns);
	return moment->kind == MOMENT_OFFSET ? start_ns + moment->ns : moment->ns;
}
