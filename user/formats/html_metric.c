#include "formats/html_metric.h"

static const char *const kind_names[] = {
	[FRAME_NATIVE] = "native", [FRAME_KERNEL] = "kernel",	[FRAME_MARK] = "mark",
	[FRAME_JIT] = "jit",	   [FRAME_INLINED] = "inlined", [FRAME_PYTHON] = "python",
	[FRAME_DEVICE] = "device", [FRAME_RANGE] = "range",
};

const char *html_metric_title(const char *name)
{
	if (strcmp(name, "gpu-idle") == 0)
		return "GPU idle";
	return strcmp(name, "cpu") == 0 ? "CPU" : strcmp(name, "gpu") == 0 ? "GPU" : name;
}

const char *html_metric_unit(const char *name, const char *unit)
{
	return strcmp(unit, "count") == 0 ? name : unit;
}

static int compare_times(const void *left, const void *right)
{
	const struct html_event *a = left, *b = right;

	return (a->ticks > b->ticks) - (a->ticks < b->ticks);
}

/* A trace's events are, and sorting would take a copy of them all. */
static bool are_sorted(const struct html_event *events, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (events[i].lane != events[i - 1].lane ? events[i].lane < events[i - 1].lane
							 : events[i].ticks < events[i - 1].ticks)
			return false;
	return true;
}

/* Deals the events into lanes, most of which are then in time order already. */
static bool sort_events(struct html_metric *metric)
{
	size_t count = metric->events.count, start = 0;
	AUTO_FREE size_t *places = calloc(metric->lanes.count + 1, sizeof(*places));
	struct html_event *events = places ? calloc(count + 1, sizeof(*events)) : NULL;

	if (!events)
		return false;
	for (size_t i = 0; i < count; i++)
		places[metric->events.items[i].lane + 1]++;
	for (size_t lane = 0; lane < metric->lanes.count; lane++)
		places[lane + 1] += places[lane];
	for (size_t i = 0; i < count; i++)
		events[places[metric->events.items[i].lane]++] = metric->events.items[i];
	for (size_t lane = 0; lane < metric->lanes.count; start = places[lane++]) {
		size_t at = start + 1;

		while (at < places[lane] && events[at - 1].ticks <= events[at].ticks)
			at++;
		if (at < places[lane])
			qsort(events + start, places[lane] - start, sizeof(*events), compare_times);
	}
	free(metric->events.items);
	metric->events.items = events;
	metric->events.capacity = count;
	return true;
}

static void add_labels(yajl_gen json, const struct call_tree *tree)
{
	const struct call_label *labels = tree->labels.items;

	json_open_array(json, "names");
	json_text(json, NULL, "all");
	for (size_t i = 0; i < tree->labels.count; i++)
		json_text(json, NULL, labels[i].text);
	yajl_gen_array_close(json);
	json_open_array(json, "modules");
	json_text(json, NULL, "");
	for (size_t i = 0; i < tree->labels.count; i++)
		json_text(json, NULL, labels[i].module);
	yajl_gen_array_close(json);
	json_open_array(json, "kinds");
	json_text(json, NULL, "process");
	for (size_t i = 0; i < tree->labels.count; i++)
		json_text(json, NULL, labels[i].is_root ? "process" : kind_names[labels[i].kind]);
	yajl_gen_array_close(json);
}

static void add_lanes(yajl_gen json, const struct html_metric *metric)
{
	size_t at = 0;

	json_open_array(json, "lanes");
	for (size_t i = 0; i < metric->lanes.count; i++) {
		const struct html_lane *lane = &metric->lanes.items[i];
		size_t start = at;

		while (at < metric->events.count && metric->events.items[at].lane == i)
			at++;
		json_open_object(json, NULL);
		json_integer(json, "thread", lane->thread);
		json_boolean(json, "timed", lane->timed);
		json_integer(json, "count", at - start);
		if (lane->device) {
			json_text(json, "device", lane->device);
			json_integer(json, "stream", lane->stream);
		}
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
}

static void add_head(yajl_gen json, const struct html_metric *metric)
{
	json_text(json, "name", metric->name);
	json_text(json, "title", metric->title);
	json_text(json, "unit", metric->unit);
	json_key(json, "weightNs");
	yajl_gen_double(json, metric->weight_ns);
	json_integer(json, "divisor", metric->divisor);
	json_integer(json, "tickNs", metric->tick_ns);
	json_integer(json, "nodeCount", metric->tree->nodes.count);
	json_integer(json, "eventCount", metric->events.count);
	add_labels(json, metric->tree);
	add_lanes(json, metric);
}

/* `ranks` says whether events end at each node. Those where they do get their number instead. */
static void add_nodes(struct html_part *part, const struct call_tree *tree, uint32_t *ranks,
		      uint64_t *column)
{
	const struct call_node *nodes = tree->nodes.items;
	uint32_t ends = 0;

	for (size_t i = 0; i < tree->nodes.count; i++)
		column[i] = nodes[i].label + 1;
	html_part_column(part, column, tree->nodes.count);
	for (size_t i = 0; i < tree->nodes.count; i++) {
		column[i] = (i ? 2 * (nodes[i - 1].depth + 1 - nodes[i].depth) : 0) + ranks[i];
		ranks[i] = ranks[i] ? ends++ : 0;
	}
	html_part_column(part, column, tree->nodes.count);
}

static void add_events(struct html_part *part, const struct html_metric *metric,
		       const uint32_t *ranks, uint64_t *column)
{
	const struct html_event *events = metric->events.items;
	size_t count = metric->events.count;

	for (size_t i = 0; i < count; i++)
		column[i] = events[i].ticks -
			    (i && events[i - 1].lane == events[i].lane ? events[i - 1].ticks : 0);
	html_part_column(part, column, count);
	for (size_t i = 0; i < count; i++)
		column[i] = ranks[events[i].node];
	html_part_column(part, column, count);
	for (size_t i = 0; i < count; i++)
		column[i] = events[i].weight;
	html_part_column(part, column, count);
}

int html_metric_write(struct html_metric *metric, FILE *out, struct error *error)
{
	size_t nodes = metric->tree->nodes.count, events = metric->events.count;
	AUTO_FREE uint32_t *ranks = calloc(nodes + 1, sizeof(*ranks));
	AUTO_FREE uint64_t *column = calloc(MAX(nodes, events) + 1, sizeof(*column));
	struct html_part part;
	int result;

	if (!ranks || !column || !(are_sorted(metric->events.items, events) || sort_events(metric)))
		return error_no_memory(error);
	result = html_part_begin(&part, out, error);
	if (result)
		return result;
	for (size_t i = 0; i < events; i++)
		ranks[metric->events.items[i].node] = 1;
	add_head(part.json, metric);
	add_nodes(&part, metric->tree, ranks, column);
	add_events(&part, metric, ranks, column);
	html_part_end(&part);
	return 0;
}

void html_metric_clear(struct html_metric *metric)
{
	free(metric->lanes.items);
	free(metric->events.items);
	*metric = (struct html_metric){ 0 };
}
