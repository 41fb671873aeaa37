#include "formats/container_words.h"

#include "formats/json.h"
#include "formats/words.h"
#include "profile/containers.h"

/* Two containers may have borne one name, and so the ID is shown beside it. */
static void print_name(const struct container *container, FILE *out)
{
	struct container unnamed = CONTAINER_NONE;
	struct container_title title = container_title(container), id;

	unnamed.id = container->id;
	id = container_title(&unnamed);
	fputs(*title.text ? title.text : MARK_NO_CONTAINER, out);
	if (*id.text && strcmp(id.text, title.text) != 0)
		fprintf(out, "  %s", id.text);
	if (*container->image)
		fprintf(out, "  [%s]", container->image);
	fputs("\n", out);
}

bool container_words_print(const struct report *report, const char *weight_heading, FILE *out)
{
	AUTO_FREE struct container_usage *rows = NULL;
	uint64_t total = 0;
	size_t count;

	if (!containers_are_telling(report->profile))
		return true;
	rows = containers_sum(report->profile, report->shape.metric, &count);
	if (!rows)
		return false;
	while (count && !rows[count - 1].weight)
		count--;
	for (size_t i = 0; i < count; i++)
		total += rows[i].weight;
	if (count)
		fprintf(out, "\n%7s %10s  Container\n", "Share", weight_heading);
	for (size_t i = 0; i < MIN(count, report->top); i++) {
		fprintf(out, "%7s %10s  ", words_share(rows[i].weight, total).text,
			words_weight_cell(rows[i].weight, report_metric(report)).text);
		print_name(rows[i].container, out);
	}
	if (count > report->top)
		fprintf(out, "  and %s more; --top sets how many are shown\n",
			words_count(count - report->top).text);
	return true;
}

bool container_words_add_summary(yajl_gen json, const struct report *report)
{
	static const char *const keys[CONTAINER_TEXTS] = { "id",      "name", "image",
							   "runtime", "pod",  "namespace",
							   "pod_uid", "job",  "unit",
							   "cgroup" };
	size_t count;
	AUTO_FREE struct container_usage *rows =
		containers_sum(report->profile, report->shape.metric, &count);

	json_open_array(json, "containers");
	for (size_t i = 0; rows && i < count; i++) {
		if (rows[i].container == report->profile->containers.items)
			continue;
		json_open_object(json, NULL);
		json_text(json, "title", container_title(rows[i].container).text);
		for (size_t key = 0; key < CONTAINER_TEXTS; key++)
			json_text(json, keys[key], rows[i].container->texts[key]);
		json_integer(json, "samples", rows[i].samples);
		json_integer(json, "cpu_ns", rows[i].cpu_ns);
		json_integer(json, "wait_ns", rows[i].wait_ns);
		json_integer(json, "gpu_ns", rows[i].gpu_ns);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
	return rows;
}
