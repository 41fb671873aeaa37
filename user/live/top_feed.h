/*
 * How `top` gets its data. A child process records a file a second into a private folder, and tells
 * the viewer of each. It never waits for the viewer, and deletes what the viewer has left too long.
 */
#pragma once

#include "profile/profile.h"
#include "record/recorder.h"

enum top_news_kind {
	TOP_NEWS_READY,
	TOP_NEWS_FILE,
	TOP_NEWS_MESSAGE,
	TOP_NEWS_ENDED, /* a text is a failure; without one, the target has ended */
};

struct top_news {
	enum top_news_kind kind;
	uint64_t file; /* they count from 1 */
	char text[sizeof(struct error)];
};

/* The child's side. It ends once `socket`, which keeps messages apart, is readable. */
void top_feed_run(const struct recorder_options *options, const char *folder, int socket);

/* False if there is none now. A child that has gone gives TOP_NEWS_ENDED. */
bool top_feed_receive(int socket, struct top_news *news);

/* Reads a file and deletes it. -ENOENT if the child has done that already. */
int top_feed_read(const char *folder, uint64_t file, struct profile *profile, struct error *error);

void top_feed_remove_folder(const char *folder);
