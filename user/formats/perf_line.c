#include "formats/perf_line.h"

#include "formats/spelling.h"

enum {
	PERIOD_WIDTH = 10,
	HEADER_WORD_LIMIT = 32, /* before the time or the event */
};

static bool is_hex(char c)
{
	/* Without a branch, which the digits of an address would make unpredictable. */
	static const bool digits[256] = { ['0' ... '9'] = true, ['a' ... 'f'] = true };

	return digits[(unsigned char)c];
}

static struct slice take_word(struct slice *text)
{
	struct slice word;

	while (text->at < text->end && is_blank(*text->at))
		text->at++;
	word.at = text->at;
	while (text->at < text->end && !is_blank(*text->at))
		text->at++;
	word.end = text->at;
	return word;
}

static struct slice take_last_word(struct slice *text)
{
	struct slice word;

	while (text->at < text->end && is_blank(text->end[-1]))
		text->end--;
	word.end = text->end;
	while (text->at < text->end && !is_blank(text->end[-1]))
		text->end--;
	word.at = text->end;
	return word;
}

static bool parse_id(struct slice word, uint32_t *id)
{
	uint64_t value = 0;

	/* A task that has exited is -1. */
	if (!slice_is(word, "-1") && !whole_parse(word, UINT32_MAX, &value))
		return false;
	*id = value;
	return true;
}

static bool parse_ids(struct slice word, struct perf_header *header)
{
	const char *slash = memchr(word.at, '/', slice_size(word));

	header->pid = 0;
	if (!slash)
		return parse_id(word, &header->tid);
	return parse_id((struct slice){ word.at, slash }, &header->pid) &&
	       parse_id((struct slice){ slash + 1, word.end }, &header->tid);
}

static bool is_cpu(struct slice word)
{
	uint32_t cpu;

	return slice_size(word) > 2 && *word.at == '[' && word.end[-1] == ']' &&
	       (word.at[1] == '-' || parse_id((struct slice){ word.at + 1, word.end - 1 }, &cpu));
}

/* The field `misc`: where the sample was taken. */
static bool is_mode(struct slice word)
{
	return slice_size(word) == 1 && *word.at && strchr("KUHGg", *word.at);
}

/* Reads from the right, since the name may hold spaces and numbers. False if there is no ID. */
static bool parse_task(struct slice text, struct perf_header *header)
{
	struct slice before = text, word = take_last_word(&text);
	bool found;

	if (is_mode(word) && slice_size(slice_trim(text)))
		word = take_last_word(&text);
	if (is_cpu(word)) {
		before = text;
		word = take_last_word(&text);
	}
	found = parse_ids(word, header);
	if (!found)
		header->pid = header->tid = 0;
	header->comm = slice_trim(found ? text : before);
	return found;
}

/* perf prints six or nine decimals, which tells a time from most that a name could hold. */
static bool parse_time(struct slice word, uint64_t *time_ns)
{
	const char *point = memchr(word.at, '.', slice_size(word));
	struct decimal seconds;

	word.end--;
	return point && word.end - point > 6 && is_digit(*word.at) &&
	       decimal_parse(word, &seconds) && decimal_scale(seconds, 9, time_ns);
}

static bool are_modifiers(const char *at, const char *end)
{
	for (; at < end; at++)
		if (!*at || !strchr("ukhIGHpPSDWebR", *at))
			return false;
	return true;
}

/* `word` is as "cycles:ppp:", "cpu/cycles/u:" or "sched:sched_switch:". */
static void set_event(struct slice word, struct perf_header *header)
{
	const char *at = --word.end;

	while (at > word.at && at[-1] != ':' && at[-1] != '/')
		at--;
	header->event = word;
	if (at > word.at + 1 && are_modifiers(at, word.end)) {
		header->event.end = at - (at[-1] == ':');
		header->modifiers = (struct slice){ at, word.end };
	}
}

static void parse_after_time(struct slice text, struct perf_header *header)
{
	struct slice word;

	header->rest = text;
	word = take_word(&text);
	header->has_period = whole_parse(word, INT64_MAX, &header->period);
	if (header->has_period) {
		header->rest = text;
		word = take_word(&text);
	}
	if (slice_size(word) > 1 && word.end[-1] == ':' && !slice_starts(word, "PERF_RECORD_")) {
		set_event(word, header);
		header->rest = text;
	}
	header->rest = slice_trim(header->rest);
}

/* In "pool 3 77 cycles:" only the padding tells whether 77 is a period. */
static bool parse_without_time(struct slice text, struct perf_header *header)
{
	struct slice before = text, word = take_last_word(&before), previous = before;

	previous = take_last_word(&previous);
	header->has_period = whole_parse(word, INT64_MAX, &header->period) &&
			     (word.end - previous.end > PERIOD_WIDTH || is_cpu(previous) ||
			      memchr(previous.at, '/', slice_size(previous)));
	return (parse_task(header->has_period ? before : text, header) || header->has_period) &&
	       slice_size(header->comm);
}

bool perf_parse_header(struct slice line, struct perf_header *header)
{
	struct slice rest = line, word;

	*header = perf_empty_header();
	for (int i = 0; i < HEADER_WORD_LIMIT && slice_size(word = take_word(&rest)); i++) {
		if (word.end[-1] == ':' && parse_time(word, &header->time_ns)) {
			header->has_time = true;
			parse_task((struct slice){ line.at, word.at }, header);
			parse_after_time(rest, header);
			return true;
		}
	}
	rest = line;
	for (int i = 0; i < HEADER_WORD_LIMIT && slice_size(word = take_word(&rest)); i++) {
		if (word.end[-1] == ':' && slice_size(word) > 1 &&
		    parse_without_time((struct slice){ line.at, word.at }, header)) {
			set_event(word, header);
			header->rest = slice_trim(rest);
			return true;
		}
	}
	return false;
}

struct perf_header perf_parse_bare_header(struct slice line)
{
	struct perf_header header = perf_empty_header();
	struct slice rest = line, word = take_last_word(&rest), before;

	if (slice_size(word) > 1 && word.end[-1] == ':') {
		set_event(word, &header);
		line = rest;
		word = take_last_word(&rest);
	}
	before = rest;
	header.has_period = word.end - take_last_word(&before).end >= PERIOD_WIDTH &&
			    whole_parse(word, INT64_MAX, &header.period);
	parse_task(header.has_period ? rest : line, &header);
	return header;
}

bool perf_take_address(struct slice *line)
{
	const char *at = line->at;

	while (at < line->end && is_hex(*at))
		at++;
	if (at == line->at || at - line->at > 16 || (at < line->end && *at != ' '))
		return false;
	line->at = at + (at < line->end);
	return true;
}

/* Returns the parenthesis that opens the module, or NULL. Both names may hold others. */
static const char *find_module(struct slice text)
{
	size_t depth = 0;

	if (!slice_ends(text, ")"))
		return NULL;
	for (const char *at = text.end; at-- > text.at;) {
		depth += (*at == ')') - (*at == '(');
		if (!depth && (at == text.at || at[-1] == ' '))
			return at;
		if (!depth)
			break;
	}
	return slice_find(text, " (/") ? slice_find(text, " (/") + 1 : NULL;
}

struct perf_frame perf_parse_frame(struct slice text)
{
	const char *module = find_module(text), *at;
	struct perf_frame frame = { text, { text.end, text.end } };

	if (module) {
		frame.module = (struct slice){ module + 1, text.end - 1 };
		frame.symbol.end = module;
	}
	frame.symbol = slice_trim(frame.symbol);
	for (at = frame.symbol.end; at > frame.symbol.at && is_hex(at[-1]);)
		at--;
	if (slice_ends((struct slice){ frame.symbol.at, at }, "+0x"))
		frame.symbol.end = at - strlen("+0x");
	return frame;
}
