#include "formats/spelling.h"

#include "binary/demangle.h"

#include <ctype.h>

enum {
	EXPONENT_LIMIT = 1000,
	MANGLED_LIMIT = 4096,
	RUST_HASH_SIZE = sizeof("::h0123456789abcdef") - 1,
};

bool whole_parse(struct slice text, uint64_t most, uint64_t *value)
{
	uint64_t sum = 0;

	if (!slice_size(text) || slice_size(text) > 19)
		return false;
	for (; text.at < text.end; text.at++) {
		if (!is_digit(*text.at))
			return false;
		sum = sum * 10 + (*text.at - '0');
	}
	if (sum > most)
		return false;
	*value = sum;
	return true;
}

static bool take_sign(struct slice *text)
{
	return text->at < text->end && (*text->at == '-' || *text->at == '+') && *text->at++ == '-';
}

bool decimal_parse(struct slice text, struct decimal *number)
{
	struct decimal result = { .negative = take_sign(&text) };
	bool any = false, point = false, negative;
	uint64_t exponent;

	for (; text.at < text.end; text.at++) {
		if (is_digit(*text.at)) {
			bool fits = result.digits < UINT64_C(1000000000000000000);

			if (fits)
				result.digits = result.digits * 10 + (*text.at - '0');
			result.exponent += !fits - point;
			any = true;
		} else if (*text.at == '.' && !point) {
			point = true;
		} else {
			break;
		}
	}
	if (text.at < text.end) {
		if ((*text.at++ | 0x20) != 'e')
			return false;
		negative = take_sign(&text);
		if (!whole_parse(text, EXPONENT_LIMIT, &exponent))
			return false;
		result.exponent += negative ? -(int)exponent : (int)exponent;
	}
	*number = result;
	return any;
}

bool decimal_scale(struct decimal number, int places, uint64_t *value)
{
	uint64_t digits = number.digits;

	for (places += number.exponent; places > 0 && digits; places--)
		if (__builtin_mul_overflow(digits, 10, &digits))
			return false;
	for (; places < 0 && digits; places++)
		digits = digits / 10 + (places == -1 && digits % 10 >= 5);
	if (digits >= IMPORT_TIME_LIMIT_NS)
		return false;
	*value = digits;
	return true;
}

static struct slice without_parameters(struct slice name)
{
	static const char *const qualifiers[] = { " &&", " &", " volatile", " const" };
	struct slice rest = name;
	size_t depth = 0;

	if (slice_ends(rest, "]"))
		rest.end = slice_find(rest, " [clone ") ?: rest.end;
	for (size_t i = 0; i < ARRAY_SIZE(qualifiers); i++)
		rest.end -= slice_ends(rest, qualifiers[i]) ? strlen(qualifiers[i]) : 0;
	if (!slice_ends(rest, ")"))
		return name;
	do {
		rest.end--;
		depth += (*rest.end == ')') - (*rest.end == '(');
	} while (depth && rest.end > rest.at);
	/* Not "Memset (Device)", nor the parentheses of "operator()". */
	if (rest.end == rest.at || rest.end[-1] == ' ' || rest.end[-1] == '.' ||
	    slice_ends(rest, "::operator") || slice_is(rest, "operator"))
		return name;
	return rest;
}

static bool has_rust_hash(struct slice name)
{
	if (slice_size(name) <= RUST_HASH_SIZE)
		return false;
	name.at = name.end - RUST_HASH_SIZE;
	if (!slice_starts(name, "::h"))
		return false;
	for (name.at += strlen("::h"); name.at < name.end; name.at++)
		if (!isxdigit((unsigned char)*name.at))
			return false;
	return true;
}

/* Older perf demangles Rust as if it were C++, which leaves "$LT$" and a hash. This undoes that. */
static void mangle_again(struct slice name, char *symbol)
{
	symbol = stpcpy(symbol, "_ZN");
	while (name.at < name.end) {
		const char *end = slice_find(name, "::") ?: name.end;

		symbol += sprintf(symbol, "%d%.*s", (int)(end - name.at), (int)(end - name.at),
				  name.at);
		name.at = end < name.end ? end + 2 : end;
	}
	stpcpy(symbol, "E");
}

const char *spelling_of_function(struct importer *importer, struct slice name)
{
	char symbol[2 * MANGLED_LIMIT];
	AUTO_FREE char *demangled = NULL;

	if (slice_size(name) < MANGLED_LIMIT && has_rust_hash(name)) {
		mangle_again(name, symbol);
		name.end -= RUST_HASH_SIZE;
	} else if (slice_size(name) < MANGLED_LIMIT &&
		   (slice_starts(name, "_Z") || slice_starts(name, "_R"))) {
		*(char *)mempcpy(symbol, name.at, slice_size(name)) = '\0';
	} else {
		return importer_text(importer, without_parameters(name));
	}
	demangled = demangle(symbol);
	if (!importer_check(importer, demangled))
		return "";
	if (strcmp(demangled, symbol) != 0 && !has_rust_hash(slice_of(demangled)))
		name = slice_of(demangled);
	return importer_text(importer, name);
}

enum frame_kind spelling_take_suffix(struct slice *name)
{
	static const char letters[] = {
		[FRAME_KERNEL] = 'k', [FRAME_JIT] = 'j',    [FRAME_INLINED] = 'i',
		[FRAME_PYTHON] = 'p', [FRAME_DEVICE] = 'g', [FRAME_RANGE] = 'n',
	};
	const char *letter;

	if (slice_size(*name) <= 4 || name->end[-1] != ']' || memcmp(name->end - 4, "_[", 2) != 0)
		return FRAME_NATIVE;
	letter = name->end[-2] ? memchr(letters, name->end[-2], sizeof(letters)) : NULL;
	if (!letter)
		return FRAME_NATIVE;
	name->end -= 4;
	return letter - letters;
}

bool spelling_is_kernel(struct slice path)
{
	static const char *const user_areas[] = { "[unknown", "[vdso",	  "[vsyscall",
						  "[heap",    "[stack",	  "[anon",
						  "[JIT",     "[uprobes", "[vectors" };
	const char *slash = memrchr(path.at, '/', slice_size(path));
	struct slice file = { slash ? slash + 1 : path.at, path.end };

	for (size_t i = 0; i < ARRAY_SIZE(user_areas); i++)
		if (slice_starts(path, user_areas[i]))
			return false;
	return slice_starts(path, "[") || slice_starts(path, "bpf_") ||
	       slice_starts(file, "vmlinu") || slice_ends(file, ".ko") || slice_find(file, ".ko.");
}

bool spelling_is_jit(struct slice path)
{
	return (slice_find(path, "/perf-") && slice_ends(path, ".map")) ||
	       (slice_find(path, "/jitted-") && slice_ends(path, ".so")) ||
	       slice_starts(path, "[JIT]");
}
