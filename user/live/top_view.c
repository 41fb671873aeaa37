/* Sums, filters and sorts the window's rows. */
#include "live/top_view.h"

#include "base/common.h"

const struct top_layout top_layouts[TOP_TABLES] = {
	[TOP_CONTAINERS] = { "Containers",
			     { { "CPU%", TOP_CPU, 8 },
			       { "GPU%", TOP_GPU, 8 },
			       { "NAME", TOP_NAME, 32 },
			       { "IMAGE", TOP_DETAIL, 0 } } },
	[TOP_PROCESSES] = { "Processes",
			    { { "CPU%", TOP_CPU, 8 },
			      { "GPU%", TOP_GPU, 8 },
			      { "PID", TOP_PID, 7 },
			      { "NAME", TOP_NAME, 15 },
			      { "CONTAINER", TOP_CONTAINER, 16 },
			      { "COMMAND", TOP_DETAIL, 0 } } },
	[TOP_FUNCTIONS] = { "Functions",
			    { { "SELF%", TOP_CPU, 8 },
			      { "TOTAL%", TOP_TOTAL, 8 },
			      { "FILE", TOP_DETAIL, 20 },
			      { "NAME", TOP_NAME, 0 } } },
	[TOP_KERNELS] = { "GPU kernels",
			  { { "GPU%", TOP_GPU, 8 },
			    { "CALLS/s", TOP_RATE, 8 },
			    { "MEAN", TOP_MEAN, 8 },
			    { "NAME", TOP_NAME, 0 } } },
};

uint64_t top_row_number(const struct top_row *row, enum top_field field)
{
	switch (field) {
	case TOP_CPU:
		return row->cpu_ns;
	case TOP_TOTAL:
		return row->total_ns;
	case TOP_GPU:
		return row->gpu_ns;
	case TOP_RATE:
		return row->operations;
	case TOP_MEAN:
		return row->gpu_ns / MAX(row->operations, 1);
	default:
		return row->owner.pid;
	}
}

const char *top_row_text(const struct top_row *row, enum top_field field)
{
	if (field == TOP_CONTAINER)
		return row->owner.container_name;
	return field == TOP_NAME ? row->name : row->detail;
}

static bool is_wanted(const struct top_view *view, const struct top_row *row)
{
	const struct top_owner *owner = &row->owner;
	const char *filter = view->filter;

	if (view->narrowed &&
	    view->narrowed_key !=
		    (view->narrowed_table == TOP_CONTAINERS ? owner->container : owner->process))
		return false;
	return !*filter || strcasestr(row->name, filter) || strcasestr(row->detail, filter) ||
	       strcasestr(owner->process_name, filter) || strcasestr(owner->container_name, filter);
}

static bool add_part(struct top_list *list, struct hash_map *places, const struct top_row *part)
{
	uint64_t key = hash_mix(part->key, part->table);
	size_t place = hash_map_get(places, key);
	struct top_row *row;

	if (!place)
		return array_push(&list->rows, *part) &&
		       hash_map_put(places, key, list->rows.count);
	row = &list->rows.items[place - 1];
	row->cpu_ns += part->cpu_ns;
	row->total_ns += part->total_ns;
	row->gpu_ns += part->gpu_ns;
	row->operations += part->operations;
	return true;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* Amounts fall, and names and PIDs rise. */
static int compare_fields(const struct top_row *a, const struct top_row *b, enum top_field field)
{
	if (field >= TOP_NAME)
		return strcasecmp(top_row_text(a, field), top_row_text(b, field));
	return compare_numbers(top_row_number(a, field), top_row_number(b, field)) *
	       (field == TOP_PID ? 1 : -1);
}

static int compare_rows(const void *first, const void *second, void *context)
{
	const struct top_row *a = first, *b = second;
	const struct top_list *list = context;
	int order = compare_fields(a, b, top_layouts[a->table].columns[list->column].field);

	if (!order)
		order = compare_numbers(b->cpu_ns + b->total_ns + b->gpu_ns,
					a->cpu_ns + a->total_ns + a->gpu_ns);
	if (!order)
		order = strcmp(a->name, b->name) ?: compare_numbers(a->key, b->key);
	return list->reversed ? -order : order;
}

static void sort(struct top_list *list)
{
	if (!list->rows.count)
		return;
	qsort_r(list->rows.items, list->rows.count, sizeof(struct top_row), compare_rows, list);
	list->selected = list->has_selection ? MIN(list->selected, list->rows.count - 1) : 0;
	for (size_t i = 0; list->has_selection && i < list->rows.count; i++)
		if (list->rows.items[i].key == list->selected_key)
			list->selected = i;
}

bool top_view_update(struct top_view *view)
{
	struct hash_map places = { 0 };
	bool has_room = true;

	for (enum top_table table = 0; table < TOP_TABLES; table++)
		view->lists[table].rows.count = 0;
	view->lists[TOP_PROCESSES].is_relevant = view->lists[TOP_FUNCTIONS].is_relevant = true;
	/* The newest first, since it has the best names. */
	for (size_t age = view->window.count; age--;) {
		const struct top_digest *digest = &view->window.digests[age];

		for (size_t i = 0; has_room && i < digest->rows.count; i++) {
			const struct top_row *part = &digest->rows.items[i];
			struct top_list *list = &view->lists[part->table];

			list->is_relevant |= part->table != TOP_CONTAINERS || part->key;
			has_room = !is_wanted(view, part) || add_part(list, &places, part);
		}
	}
	hash_map_clear(&places);
	for (enum top_table table = 0; table < TOP_TABLES; table++)
		sort(&view->lists[table]);
	return has_room;
}

bool top_view_sort_by(struct top_view *view, const char *title)
{
	bool found = false;

	for (enum top_table table = 0; table < TOP_TABLES; table++) {
		const struct top_column *columns = top_layouts[table].columns;

		for (unsigned i = 0; columns[i].title; i++) {
			size_t size = strcspn(columns[i].title, "%/");

			if (strcspn(title, "%/") == size &&
			    strncasecmp(title, columns[i].title, size) == 0) {
				view->lists[table].column = i;
				found = true;
			}
		}
	}
	return found;
}

void top_view_clear(struct top_view *view)
{
	for (enum top_table table = 0; table < TOP_TABLES; table++)
		free(view->lists[table].rows.items);
	top_window_empty(&view->window);
}
