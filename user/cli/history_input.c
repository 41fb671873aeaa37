#include "cli/history_input.h"

#include "base/clock.h"
#include "formats/import.h"

/* Gives the folder, and returns what follows its @, or "". NULL for any other input. */
static const char *split(const char *path, char folder[PATH_MAX])
{
	const char *at = strrchr(path, '@');
	bool has_span = at && access(path, F_OK) < 0;

	snprintf(folder, PATH_MAX, "%.*s", has_span ? (int)(at - path) : PATH_MAX - 1, path);
	/* A folder that we may not read must be refused as that, and not as a file that is absent.
	 */
	if (has_span && access(folder, R_OK) < 0 && errno == EACCES)
		return at + 1;
	if (strcmp(path, "-") == 0 || !query_is_history(folder))
		return NULL;
	return has_span ? at + 1 : "";
}

bool history_input_is(const char *path)
{
	char folder[PATH_MAX];

	return split(path, folder);
}

static bool parse_span(const char *text, uint64_t now_ns, struct moment *from, struct moment *to)
{
	const char *dots = strstr(text, "..");
	AUTO_FREE char *first = dots ? strndup(text, dots - text) : NULL;

	*from = *to = (struct moment){ 0 };
	return first && (!*first || moment_parse(first, now_ns, from)) &&
	       (!dots[2] || moment_parse(dots + 2, now_ns, to));
}

int history_input_plan(struct history_input *input, const struct filter *filter, char *const *paths,
		       size_t count, struct error *error)
{
	struct moment from = filter->from, to = filter->to;
	struct query_span reach = { UINT64_MAX, 0 };
	char folder[PATH_MAX];
	int result = 0;

	*input = (struct history_input){ .now_ns = clock_read_ns(CLOCK_REALTIME) };
	for (size_t i = 0; i < count && !result; i++) {
		const char *span = split(paths[i], folder);

		if (!span)
			continue;
		input->present = true;
		if (*span && (count > 1 || from.kind || to.kind))
			return error_set(
				error, -EINVAL,
				"%s has a span of its own, which cannot be used with --from, "
				"--to or a merge.",
				paths[i]);
		if (*span && !parse_span(span, input->now_ns, &from, &to))
			return error_set(error, -EINVAL,
					 "\"%s\" is not a span such as 03:10..03:15 or -2h..-1h.",
					 span);
		result = query_reach(folder, &reach, error);
	}
	if (result || !input->present)
		return result;
	/* An agent may have committed since the clock was read. */
	input->now_ns = clock_read_ns(CLOCK_REALTIME);
	return query_resolve(&from, &to, reach, input->now_ns, &input->span, error);
}

int history_input_read(const struct history_input *input, struct profile *profile, const char *path,
		       struct error *error)
{
	char folder[PATH_MAX];

	if (input->present && split(path, folder))
		return query_read(profile, folder, input->span, input->now_ns, error);
	return import_file(profile, path, error);
}
