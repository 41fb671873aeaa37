/* What each key does. */
#include "live/top_view.h"

#include "base/common.h"

enum {
	PAGE_ROWS = 10,
	CONTROL_U = 'U' - '@',
};

static bool shows_tables(const struct top_view *view)
{
	return view->screen == TOP_OVERVIEW || view->screen == TOP_ONE_TABLE;
}

static void type(struct top_view *view, int key)
{
	size_t size = strlen(view->filter);

	if (key == TOP_KEY_ERASE) {
		/* A whole character of UTF-8. */
		while (size && (view->filter[--size] & 0xc0) == 0x80)
			continue;
	} else if (key == TOP_KEY_ESCAPE || key == CONTROL_U) {
		size = 0;
	} else if (key >= ' ' && key < TOP_KEY_UP && size + 1 < sizeof(view->filter)) {
		view->filter[size++] = (char)key;
	}
	view->filter[size] = '\0';
	view->typing = key != TOP_KEY_ENTER && key != TOP_KEY_ESCAPE;
}

static void move(struct top_view *view, long rows)
{
	struct top_list *list = &view->lists[view->focus];
	long most_lines = LOSS_CAUSES + 4 * TOP_MESSAGES;

	if (!shows_tables(view)) {
		view->scroll = MAX(0, MIN((long)view->scroll + rows, most_lines));
	} else if (list->rows.count) {
		list->selected =
			MAX(0, MIN((long)list->selected + rows, (long)list->rows.count - 1));
		list->selected_key = list->rows.items[list->selected].key;
		list->has_selection = list->selected;
	}
}

static void shift_sorting(struct top_view *view, int step)
{
	struct top_list *list = &view->lists[view->focus];
	unsigned count = 1;

	while (top_layouts[view->focus].columns[count].title)
		count++;
	list->column = (list->column + count + step) % count;
	list->reversed = list->has_selection = false;
}

static void shift_focus(struct top_view *view)
{
	do
		view->focus = (view->focus + 1) % TOP_TABLES;
	while (view->screen == TOP_OVERVIEW && !view->lists[view->focus].is_relevant);
}

static void narrow(struct top_view *view)
{
	const struct top_list *list = &view->lists[view->focus];
	const struct top_row *row;

	if (!shows_tables(view) || view->focus > TOP_PROCESSES || !list->rows.count)
		return;
	row = &list->rows.items[list->selected];
	view->narrowed = true;
	view->narrowed_table = view->focus;
	view->narrowed_key = view->focus == TOP_PROCESSES ? row->owner.process : row->key;
	if (view->focus == TOP_PROCESSES)
		snprintf(view->narrowed_name, sizeof(view->narrowed_name), "PID %u (%s)",
			 row->owner.pid, row->name);
	else
		snprintf(view->narrowed_name, sizeof(view->narrowed_name), "%s", row->name);
	view->filter[0] = '\0';
	view->focus++;
}

static void go_back(struct top_view *view)
{
	if (shows_tables(view) && *view->filter) {
		view->filter[0] = '\0';
	} else if (shows_tables(view) && view->narrowed) {
		view->narrowed = false;
		view->focus = view->narrowed_table;
	} else {
		view->screen = TOP_OVERVIEW;
	}
}

static void show(struct top_view *view, enum top_screen screen)
{
	view->screen = view->screen == screen ? TOP_OVERVIEW : screen;
	view->scroll = 0;
}

static long rows_of_key(int key)
{
	switch (key) {
	case TOP_KEY_UP:
	case 'k':
		return -1;
	case TOP_KEY_DOWN:
	case 'j':
		return 1;
	case TOP_KEY_PAGE_UP:
		return -PAGE_ROWS;
	case TOP_KEY_PAGE_DOWN:
		return PAGE_ROWS;
	case TOP_KEY_HOME:
		return -INT32_MAX;
	case TOP_KEY_END:
		return INT32_MAX;
	default:
		return 0;
	}
}

static void command(struct top_view *view, int key)
{
	switch (key) {
	case '0':
		view->screen = TOP_OVERVIEW;
		break;
	case '1' ... '0' + TOP_TABLES:
		view->screen = TOP_ONE_TABLE;
		view->focus = key - '1';
		break;
	case '\t':
		shift_focus(view);
		break;
	case 's':
	case TOP_KEY_RIGHT:
	case TOP_KEY_LEFT:
		shift_sorting(view, key == TOP_KEY_LEFT ? -1 : 1);
		break;
	case 'r':
		view->lists[view->focus].reversed ^= true;
		view->lists[view->focus].has_selection = false;
		break;
	case '/':
		view->typing = true;
		break;
	case 'p':
	case ' ':
		view->paused ^= true;
		break;
	case 'l':
		show(view, TOP_LOSSES);
		break;
	case '?':
	case 'h':
		show(view, TOP_HELP);
		break;
	case TOP_KEY_ENTER:
		narrow(view);
		break;
	case TOP_KEY_ESCAPE:
		go_back(view);
		break;
	}
}

bool top_view_press(struct top_view *view, int key)
{
	if (view->typing)
		type(view, key);
	else if (key == 'q')
		return false;
	else if (rows_of_key(key))
		move(view, rows_of_key(key));
	else
		command(view, key);
	if (view->screen == TOP_OVERVIEW && !view->lists[view->focus].is_relevant)
		view->focus = TOP_PROCESSES;
	return true;
}
