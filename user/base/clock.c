#include "base/clock.h"

#include "base/common.h"

#include <ctype.h>

static uint64_t unit_ns(const char *suffix)
{
	static const struct {
		const char *suffix;
		uint64_t ns;
	} units[] = {
		{ "", NS_PER_SECOND },
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_SECOND },
		{ "m", 60 * NS_PER_SECOND },
		{ "min", 60 * NS_PER_SECOND },
		{ "h", 3600 * NS_PER_SECOND },
		{ "d", 86400 * NS_PER_SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strcmp(suffix, units[i].suffix) == 0)
			return units[i].ns;
	return 0;
}

bool duration_parse(const char *text, uint64_t *duration_ns)
{
	const uint64_t longest = NS_PER_SECOND * 86400 * 365 * 100;
	unsigned __int128 number = 0, scale = 1;
	unsigned digits = 0;
	bool point = false;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !point); text++) {
		if (*text == '.') {
			point = true;
			continue;
		}
		if (++digits > 20)
			return false;
		number = number * 10 + (*text - '0');
		scale *= point ? 10 : 1;
	}
	if (!digits || !unit_ns(text) || number * unit_ns(text) / scale > longest)
		return false;
	*duration_ns = number * unit_ns(text) / scale;
	return true;
}
