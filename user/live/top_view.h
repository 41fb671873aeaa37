/* What the user of `top` has chosen to see, the rows that follow from that, and the keys. */
#pragma once

#include "live/top_window.h"

#include <stdio.h>

enum top_field {
	TOP_NO_FIELD,
	TOP_CPU,
	TOP_TOTAL,
	TOP_GPU,
	TOP_RATE,
	TOP_MEAN,
	TOP_PID,
	/* The rest are texts. */
	TOP_NAME,
	TOP_DETAIL,
	TOP_CONTAINER,
};

enum {
	TOP_MOST_COLUMNS = 6,
	TOP_FILTER_SIZE = 128,
};

struct top_column {
	const char *title;
	enum top_field field;
	int width; /* the last takes what is left */
};

struct top_layout {
	const char *title;
	struct top_column columns[TOP_MOST_COLUMNS + 1];
};

extern const struct top_layout top_layouts[TOP_TABLES];

struct top_list {
	ARRAY(struct top_row) rows; /* whole, filtered and sorted; they point into the window */
	bool is_relevant;	    /* the overview shows it */
	unsigned column;	    /* by which it is sorted */
	bool reversed;

	/* A selected row is followed as it moves. */
	bool has_selection;
	uint64_t selected_key;
	size_t selected;
};

enum top_screen {
	TOP_OVERVIEW,
	TOP_ONE_TABLE,
	TOP_LOSSES,
	TOP_HELP,
};

struct top_view {
	const char *target;
	struct top_window window;
	struct top_list lists[TOP_TABLES];

	enum top_screen screen;
	enum top_table focus;
	size_t scroll; /* of the losses or the help */
	bool paused, ended, typing;
	uint64_t silent_seconds; /* for which the collector has sent nothing, if that is odd */
	char filter[TOP_FILTER_SIZE];

	/* Only the work of one container or process is shown. */
	bool narrowed;
	enum top_table narrowed_table;
	uint64_t narrowed_key;
	char narrowed_name[64];
};

/* Beside bytes, the keys are these. */
enum top_key {
	TOP_KEY_ENTER = '\n',
	TOP_KEY_ESCAPE = 27,
	TOP_KEY_ERASE = 127,
	TOP_KEY_UP = 0x100,
	TOP_KEY_DOWN,
	TOP_KEY_LEFT,
	TOP_KEY_RIGHT,
	TOP_KEY_PAGE_UP,
	TOP_KEY_PAGE_DOWN,
	TOP_KEY_HOME,
	TOP_KEY_END,
	TOP_KEY_OTHER,
};

/* Makes the lists anew, as each change to the window or the view needs. False if memory runs out.
 */
bool top_view_update(struct top_view *view);

/* Sorts each table that has a column of this title, in any case and without its % or /s. */
bool top_view_sort_by(struct top_view *view, const char *title);

/* False for the key that quits. */
bool top_view_press(struct top_view *view, int key);

void top_view_clear(struct top_view *view);

uint64_t top_row_number(const struct top_row *row, enum top_field field);
const char *top_row_text(const struct top_row *row, enum top_field field);
