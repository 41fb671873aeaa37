#include "base/text.h"

#include "base/common.h"

#include <ctype.h>

/* Returns the length of the character at `text`, or 0 if it is malformed. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

	*code = *text;
	if (*text < 0x80)
		return 1;
	if (*text < 0xc0 || *text > 0xf4)
		return 0;
	*code &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	return *code >= least[length] && *code <= 0x10ffff ? length : 0;
}

static bool is_harmless(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069) &&
	       !(code >= 0xd800 && code <= 0xdfff) && code != 0xfffe && code != 0xffff;
}

void text_sanitize(char *text)
{
	while (*text) {
		uint32_t code;
		size_t length = decode((unsigned char *)text, &code);

		if (length && is_harmless(code))
			text += length;
		else
			*text++ = '?';
	}
}

bool text_to_number(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
	uint64_t value;
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	value = strtoull(text, &end, 10);
	if (errno || *end || value < least || value > most)
		return false;
	*number = value;
	return true;
}
