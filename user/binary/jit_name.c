#include "binary/jit_name.h"

#include "base/common.h"
#include "base/text.h"

/* Cuts ":NUMBER" off the end. */
static bool cut_number(char *text, uint64_t *number)
{
	char *colon = strrchr(text, ':');

	if (!colon || !text_to_number(colon + 1, 0, UINT32_MAX, number))
		return false;
	*colon = '\0';
	return true;
}

/* Names ("get size") and paths may both hold spaces. */
static char *find_gap(char *text)
{
	static const char *const starts[] = { " /", " file:", " node:" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (strstr(text, starts[i]))
			return strstr(text, starts[i]);
	return strrchr(text, ' ');
}

/* The name, a space and FILE:LINE:COLUMN. Takes `text`. */
static struct source_frame parse_script(char *text)
{
	struct source_frame frame = { .name = text };
	uint64_t line = 0;
	char *gap = find_gap(text), *name;

	if (!gap || !cut_number(gap, &line))
		return frame;
	cut_number(gap, &line);
	*gap = '\0';
	frame.file = strdup(gap + 1);
	frame.line = line;
	if (!text[0]) {
		if (asprintf(&name, "(anonymous %s:%u)", path_name(gap + 1), frame.line) < 0)
			name = NULL;
		free(text);
		frame.name = name;
	}
	return frame;
}

/* An `o` before the mark stands for code that was entered in the middle of a loop. */
static const char *skip_tier(const char *text)
{
	static const char marks[] = "~^+*'";

	if (text[0] == 'o' && strspn(text + 1, marks))
		text++;
	return text + strspn(text, marks);
}

static struct source_frame parse_v8(const char *entry)
{
	static const char *const tags[] = { "JS:",   "LazyCompile:", "Function:",
					    "Eval:", "Script:",	     "InterpretedFunction:" };

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		const char *rest = starts_with(entry, tags[i]) ? entry + strlen(tags[i]) : "";
		char *text = rest[0] ? strdup(skip_tier(rest)) : NULL;

		if (text)
			return parse_script(text);
	}
	return (struct source_frame){ .name = strdup(entry) };
}

/* "long shop.Till.count(int, long)". Stubs have names of other shapes. */
static struct source_frame parse_java(const char *entry)
{
	const char *space = strchr(entry, ' '), *open = strchr(entry, '(');

	if (space && open > space && ends_with(entry, ")") && memchr(space, '.', open - space) &&
	    !memchr(space + 1, ' ', open - space - 1))
		return (struct source_frame){ .name = strndup(space + 1, open - space - 1) };
	return (struct source_frame){ .name = strdup(entry) };
}

struct source_frame jit_name_parse(enum jit_runtime runtime, const char *entry)
{
	/* V8's tags are its own, and many programs embed it. */
	return runtime == JIT_JVM ? parse_java(entry) : parse_v8(entry);
}
