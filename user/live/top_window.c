#include "live/top_window.h"

#include "base/clock.h"
#include "base/common.h"
#include "base/text.h"

/* A file of one second is a little longer or shorter. */
#define SLACK_NS (200 * NS_PER_MS)

bool top_window_add_message(struct top_window *window, const char *text)
{
	char clean[TOP_MESSAGE_SIZE];

	snprintf(clean, sizeof(clean), "%s", text);
	for (char *end = clean; (end = strchr(end, '\n'));)
		*end = ' ';
	text_sanitize(clean);
	for (size_t i = 0; i < window->message_count; i++)
		if (strcmp(window->messages[i], clean) == 0)
			return false;
	if (window->message_count == TOP_MESSAGES)
		memmove(window->messages, window->messages + 1,
			--window->message_count * sizeof(clean));
	memcpy(window->messages[window->message_count++], clean, sizeof(clean));
	return true;
}

void top_window_count_losses(struct top_window *window, const struct profile *profile)
{
	for (size_t i = 0; i < profile->losses.count; i++)
		for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
			if (strcmp(loss_describe(cause)->name, profile->losses.items[i].name) == 0)
				window->losses[cause] += profile->losses.items[i].count;
}

static void drop_oldest(struct top_window *window)
{
	window->duration_ns -= window->digests[0].duration_ns;
	window->samples -= window->digests[0].samples;
	top_digest_clear(&window->digests[0]);
	memmove(window->digests, window->digests + 1, --window->count * sizeof(window->digests[0]));
}

bool top_window_add(struct top_window *window, const struct profile *profile)
{
	struct top_digest digest = { 0 };

	if (!top_digest_make(&digest, profile)) {
		top_digest_clear(&digest);
		return false;
	}
	if (window->count == ARRAY_SIZE(window->digests))
		drop_oldest(window);
	window->digests[window->count++] = digest;
	window->duration_ns += digest.duration_ns;
	window->samples += digest.samples;
	while (window->count > 1 &&
	       window->duration_ns - window->digests[0].duration_ns + SLACK_NS >= window->span_ns)
		drop_oldest(window);
	return true;
}

bool top_window_is_full(const struct top_window *window)
{
	return window->duration_ns + SLACK_NS >= window->span_ns;
}

void top_window_empty(struct top_window *window)
{
	while (window->count)
		drop_oldest(window);
}
