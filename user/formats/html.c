/* The viewer: its page, then every metric's call tree and events. See docs/viewer.md. */
#include "formats/formats.h"

#include "base/clock.h"
#include "formats/html_heading.h"
#include "formats/html_metric.h"
#include "viewer/page.h"

#include <stdarg.h>

#define PAGE_METRIC_LIMIT 16

/* Timer samples need no finer times than this, and finer ones would not deflate. */
#define SAMPLE_TICK_NS 1000

struct page {
	const struct report *report;
	struct html_contents contents;
	uint64_t start_ns;
	uint32_t *thread_places; /* by ID: 1 + its index in `contents`, or 0 */
	const char **device_names;
	struct interner texts;
};

PRINTF_LIKE(2, 3) static const char *keep_text(struct page *page, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list arguments;
	uint32_t id;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	id = text ? interner_add_text(&page->texts, text, NULL) : 0;
	return id ? interner_get(&page->texts, id) : NULL;
}

/* Several devices are numbered, since they tend to bear one name. */
static bool name_devices(struct page *page)
{
	const struct totals *totals = page->report->totals;

	for (size_t i = 0; i < totals->devices.count; i++) {
		const struct profile_device *device = totals->devices.items[i].device;
		const char *name = totals->devices.count == 1
					   ? device->name
					   : keep_text(page, "%s #%zu", device->name, i + 1);

		if (!name)
			return false;
		page->device_names[device - page->report->profile->devices.items] = name;
	}
	return true;
}

/* Returns 1 + the index of the event's lane, or 0 if memory runs out. */
static uint32_t find_lane(struct page *page, struct html_metric *metric, struct interner *lanes,
			  const struct metric_event *event)
{
	const struct profile_operation *work =
		event->operation ? &event->operation->operation : NULL;
	uint32_t key[] = { event->thread, event->time_ns != 0, work ? work->device : 0,
			   work ? work->stream : 0 };
	uint32_t *place = &page->thread_places[event->thread];
	bool added;
	uint32_t id = interner_add(lanes, key, sizeof(key), &added);

	if (!id || !added)
		return id;
	if (!*place && array_push(&page->contents.threads, event->thread))
		*place = page->contents.threads.count;
	if (!*place)
		return 0;
	return array_push(&metric->lanes,
			  (struct html_lane){ *place - 1, work ? page->device_names[key[2]] : NULL,
					      key[3], key[1] })
		       ? id
		       : 0;
}

static bool gather_events(struct page *page, uint32_t index, struct html_metric *metric)
{
	struct metric_walk walk = metric_walk(page->report->profile, index);
	struct interner lanes = { 0 };
	bool done = array_reserve(&metric->events, metric->tree->event_nodes.count);

	for (size_t i = 0; done && metric_next(&walk); i++) {
		const struct metric_event *event = &walk.event;
		uint32_t node = metric->tree->event_nodes.items[i], lane;
		uint64_t offset_ns = MAX(event->time_ns, page->start_ns) - page->start_ns;

		if (!node || !event->weight)
			continue;
		lane = find_lane(page, metric, &lanes, event);
		done = lane && array_push(&metric->events,
					  (struct html_event){ offset_ns / metric->tick_ns,
							       event->weight, lane - 1, node - 1 });
		page->contents.duration_ns =
			MAX(page->contents.duration_ns,
			    offset_ns + (event->operation ? event->weight : 0));
	}
	interner_clear(&lanes);
	return done;
}

/* An import may have one name in two units, or a "cpu" of its own beside a recording's. */
static const char *unique_name(struct page *page, uint32_t index)
{
	const struct profile *profile = page->report->profile;
	const struct profile_metric *metrics = profile->metrics.items;

	for (uint32_t other = 0; other < index; other++)
		if (strcmp(metrics[other].name, metrics[index].name) == 0 &&
		    metric_is_present(profile, other))
			return keep_text(page, "%s/%s", metrics[index].name, metrics[index].unit);
	return metrics[index].name;
}

static int write_metric(struct page *page, uint32_t index, FILE *out, struct error *error)
{
	const struct profile *profile = page->report->profile;
	const struct profile_metric *source = &profile->metrics.items[index];
	struct call_shape shape = page->report->shape;
	struct call_tree tree;
	struct html_metric metric = {
		.name = unique_name(page, index),
		.unit = html_metric_unit(source->name, source->unit),
		.weight_ns = index == METRIC_CPU ? (double)NS_PER_SECOND / profile_rate_hz(profile)
						 : strcmp(source->unit, "nanoseconds") == 0,
		.divisor = metric_divisor(source),
		.tick_ns = index == METRIC_GPU ? 1 : SAMPLE_TICK_NS,
		.tree = &tree,
	};
	int result;

	if (!metric.name)
		return error_no_memory(error);
	metric.title = html_metric_title(metric.name);
	if (index == shape.metric)
		page->contents.metric = metric.name;
	shape.metric = index;
	shape.reverse = false;
	shape.place_events = true;
	result = call_tree_build(profile, &shape, &tree, error);
	if (!result)
		result = gather_events(page, index, &metric)
				 ? html_metric_write(&metric, out, error)
				 : error_no_memory(error);
	html_metric_clear(&metric);
	call_tree_clear(&tree);
	return result;
}

static int write_page(struct page *page, FILE *out, struct error *error)
{
	const struct report *report = page->report;
	size_t others = 0;
	uint64_t end_ns;
	int result = 0;

	profile_span(report->profile, &page->start_ns, &end_ns);
	page->contents.duration_ns = end_ns - page->start_ns;
	fputs(viewer_page, out);
	for (uint32_t index = 0; index < report->profile->metrics.count && !result; index++) {
		bool chosen = index == report->shape.metric;

		if (!chosen && !metric_is_present(report->profile, index))
			continue;
		if (!chosen && metric_is_idle(report->profile, index) &&
		    !report->profile->metrics.items[index].total)
			continue;
		if (chosen || ++others < PAGE_METRIC_LIMIT)
			result = write_metric(page, index, out, error);
		else
			page->contents.omitted_metrics++;
	}
	result = result ?: html_heading_write(report, &page->contents, out, error);
	fputs(VIEWER_PAGE_END, out);
	return result;
}

int format_html(const struct report *report, FILE *out, struct error *error)
{
	AUTO_FREE uint32_t *places = calloc(report->profile->threads.count, sizeof(*places));
	AUTO_FREE const char **names = calloc(report->profile->devices.count, sizeof(*names));
	struct page page = { .report = report, .thread_places = places, .device_names = names };
	int result = places && names && name_devices(&page) ? write_page(&page, out, error)
							    : error_no_memory(error);

	free(page.contents.threads.items);
	interner_clear(&page.texts);
	return result;
}
