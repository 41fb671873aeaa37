/*
 * A flame graph. The frames are drawn here, so the picture shows wherever scripts do not run.
 * Where they do, flame_graph.js draws them again from the embedded tree, to zoom and search.
 */
#include "formats/formats.h"

#include "formats/json.h"
#include "formats/words.h"

__asm__(".pushsection .rodata\n"
	"flame_graph_script: .incbin \"" FLAME_GRAPH_SCRIPT "\"\n"
	".byte 0\n"
	".popsection");
extern const char flame_graph_script[] __attribute__((visibility("hidden")));

/* In pixels. The script has the same figures. */
enum {
	WIDTH = 1200,
	MARGIN = 12,
	HEAD = 100,
	ROW = 18,
};
#define CHARACTER_WIDTH 6.7
#define NARROWEST_FRAME 0.3

enum {
	DRAWN_LIMIT = 30000,	 /* frames; narrower ones are left to the script */
	EMBEDDED_LIMIT = 300000, /* frames; narrower ones count only in their callers */
	NAME_LIMIT = 1000,	 /* characters of a name in a drawn frame's tooltip */
	LINE_CHARACTERS = 170,
};

/* A frame's kind chooses its hue, and its name a shade, so colours hold from graph to graph. */
static const struct palette {
	const char *name;
	int hue, spread, saturation, lightness;
} palettes[] = {
	[FRAME_NATIVE] = { "native", 6, 30, 92, 66 },
	[FRAME_KERNEL] = { "kernel", 200, 16, 72, 68 },
	[FRAME_MARK] = { "mark", 0, 1, 0, 78 },
	[FRAME_JIT] = { "JIT", 160, 18, 52, 60 },
	[FRAME_INLINED] = { "inlined", 48, 8, 90, 72 },
	[FRAME_PYTHON] = { "Python", 88, 30, 50, 64 },
	[FRAME_DEVICE] = { "GPU", 255, 26, 74, 75 },
	[FRAME_RANGE] = { "NVTX", 318, 20, 66, 77 },
	{ "process", 215, 1, 22, 80 },
};

static const char style[] =
	"text{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1b1f24}\n"
	"#frames g{cursor:pointer}#frames text{pointer-events:none;white-space:pre}\n"
	"#frames g:hover rect,#frames .current rect{stroke:#1b1f24}\n"
	"#frames .caller{opacity:.55}#frames .miss rect{fill-opacity:.25}\n"
	"#frames .miss text{fill:#6a737d}\n"
	"#head text,#foot text{font:12px system-ui,'DejaVu Sans',sans-serif;fill:#57606a}\n"
	"#head #title{font-size:17px;font-weight:600;fill:#1b1f24}\n"
	"#head #details{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1b1f24}\n"
	"#controls{display:flex;justify-content:flex-end;align-items:center;gap:6px;height:100%;"
	"font:12px system-ui,sans-serif;color:#57606a;white-space:nowrap}\n"
	"#controls input,#controls button{font:inherit;padding:4px 8px;border:1px solid #c9d1d9;"
	"border-radius:5px;background:#fff;color:#1b1f24}\n"
	"#controls button{cursor:pointer}#controls button:disabled{opacity:.4;cursor:default}\n"
	"#controls [aria-pressed=true]{background:#1b1f24;color:#fff}\n";

struct picture {
	const struct report *report;
	const struct call_tree *tree;
	FILE *out;
	uint64_t least_drawn, least_embedded; /* weights */
	unsigned rows, foot_lines;
};

static void print_escaped(void *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<' || text[i] == '>' || text[i] == '&')
			fputs(text[i] == '<' ? "&lt;" : text[i] == '>' ? "&gt;" : "&amp;", out);
		else
			putc_unlocked(text[i], (FILE *)out);
	}
}

/* Shortens before escaping, and between characters. */
static void print_fitted(FILE *out, const char *text, size_t characters)
{
	bool fits = !text[words_prefix_size(text, characters)];

	print_escaped(out, text, words_prefix_size(text, characters - !fits));
	fputs(fits ? "" : "\u2026", out);
}

static const struct palette *palette_of(const struct call_label *label)
{
	return &palettes[label->is_root ? ARRAY_SIZE(palettes) - 1 : label->kind];
}

/* Not every renderer of SVG knows hsl(). */
static struct words colour(const struct palette *palette, const char *name)
{
	uint64_t hash = hash_bytes(name, strlen(name), 0);
	int hue = palette->hue + hash % palette->spread;
	double lightness = (palette->lightness + (hash >> 32) % 8) / 100.0;
	double reach = palette->saturation / 100.0 * MIN(lightness, 1 - lightness);
	struct words result = { "#" };

	for (int channel = 0; channel < 3; channel++) {
		double sector = (hue + 240 * channel) % 360 / 30.0;
		double level = lightness - reach * MAX(-1, MIN(MIN(sector - 3, 9 - sector), 1));

		sprintf(result.text + 1 + 2 * channel, "%02x", (uint8_t)(255 * level));
	}
	return result;
}

/* Returns the least weight, from `least` up, that at most `limit` nodes reach. */
static uint64_t least_weight(const struct call_tree *tree, uint64_t least, size_t limit)
{
	for (;; least *= 2) {
		size_t count = 0;

		for (size_t i = 0; i < tree->nodes.count; i++)
			count += tree->nodes.items[i].total >= least;
		if (count <= limit)
			return least;
	}
}

static void print_frame(const struct picture *picture, const struct call_label *label,
			uint64_t offset, uint64_t weight, unsigned row)
{
	const struct report *report = picture->report;
	double scale = (double)(WIDTH - 2 * MARGIN) / picture->tree->total;
	double x = MARGIN + offset * scale, width = weight * scale;
	unsigned y = HEAD + ROW * (report->shape.reverse ? row : picture->rows - 1 - row);
	FILE *out = picture->out;

	fputs("<g><title>", out);
	print_fitted(out, label->text, NAME_LIMIT);
	fprintf(out,
		" (%s, %.2f%%)</title>"
		"<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"%s\"/>",
		words_weight(weight, report_metric(report)).text,
		100.0 * weight / picture->tree->total, x, y, width > 2 ? width - 0.6 : width,
		ROW - 1, colour(palette_of(label), label->text).text);
	if (width > 6 + 3 * CHARACTER_WIDTH) {
		fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + 3, y + 12);
		print_fitted(out, label->text, (width - 6) / CHARACTER_WIDTH);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void print_frames(const struct picture *picture)
{
	const struct call_tree *tree = picture->tree;
	uint64_t offset = 0;

	fputs("<g id=\"frames\">\n", picture->out);
	if (tree->total)
		print_frame(picture, &(struct call_label){ .text = "all", .is_root = true }, 0,
			    tree->total, 0);
	for (size_t i = 0; i < tree->nodes.count; i++) {
		const struct call_node *node = &tree->nodes.items[i];

		if (node->total >= picture->least_drawn)
			print_frame(picture, &tree->labels.items[node->label], offset, node->total,
				    node->depth + 1);
		offset += node->self;
	}
	fputs("</g>\n", picture->out);
}

static void print_legend(const struct picture *picture)
{
	bool used[ARRAY_SIZE(palettes)] = { false };
	int x = MARGIN;

	for (size_t i = 0; i < picture->tree->labels.count; i++)
		used[palette_of(&picture->tree->labels.items[i]) - palettes] = true;
	for (enum frame_kind kind = 0; kind <= FRAME_RANGE; kind++) {
		if (!used[kind] || kind == FRAME_MARK)
			continue;
		fprintf(picture->out,
			"<rect x=\"%d\" y=\"57\" width=\"11\" height=\"11\" rx=\"2\" fill=\"%s\"/>"
			"<text x=\"%d\" y=\"67\">%s</text>\n",
			x, colour(&palettes[kind], "").text, x + 15, palettes[kind].name);
		x += 32 + 7 * strlen(palettes[kind].name);
	}
}

static void print_subtitle(const struct report *report, FILE *out)
{
	const struct totals *totals = report->totals;
	const char *host = report->profile->sources.items[0].host;
	size_t sources = report->profile->sources.count;

	if (report->shape.metric >= METRIC_FIRST_IMPORTED)
		print_fitted(out, words_imported_total(report_metric(report)).text, 80);
	else if (report->shape.metric == METRIC_GPU)
		fprintf(out, "%s of GPU time in %s", words_duration(totals->gpu_ns).text,
			words_counted(totals->operations, "operation").text);
	else
		fprintf(out, "%s at %u Hz \u00b7 %s whole stacks",
			words_counted(totals->samples, "CPU sample").text,
			profile_rate_hz(report->profile),
			words_share(totals->whole_stacks, totals->samples).text);
	if (*words_span(totals).text)
		fprintf(out, " \u00b7 %s", words_span(totals).text);
	if (sources > 1) {
		fprintf(out, " \u00b7 %s", words_counted(sources, "recording").text);
	} else if (*host) {
		fputs(" \u00b7 ", out);
		print_fitted(out, host, 40);
	}
	fputs(report->shape.reverse ? " \u00b7 merged from the leaf" : "", out);
}

static const char *title_of(const struct report *report)
{
	const char *target = report->profile->sources.items[0].target;

	return report->title ?: *target ? target : "Flame graph";
}

static void print_head(const struct picture *picture)
{
	FILE *out = picture->out;

	fprintf(out,
		"<g id=\"head\"><rect width=\"100%%\" height=\"%d\" fill=\"#f6f8fa\"/>\n"
		"<text id=\"title\" x=\"%d\" y=\"26\">",
		HEAD - 4, MARGIN);
	print_fitted(out, title_of(picture->report), 100);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"45\">", MARGIN);
	print_subtitle(picture->report, out);
	fprintf(out, "</text>\n<text id=\"details\" x=\"%d\" y=\"89\"> </text>\n", MARGIN);
	print_legend(picture);
	fputs("</g>\n", out);
}

/* Wraps at spaces. Without `out`, it only counts the lines. */
static void print_foot_text(void *context, const char *text)
{
	struct picture *picture = context;

	while (*text) {
		int size = words_prefix_size(text, LINE_CHARACTERS);
		const char *space = text[size] ? memrchr(text, ' ', size) : NULL;

		size = space ? space + 1 - text : size;
		picture->foot_lines++;
		if (picture->out) {
			fprintf(picture->out, "<text x=\"%d\" y=\"%u\">", MARGIN,
				ROW * picture->foot_lines);
			print_escaped(picture->out, text, size);
			fputs("</text>\n", picture->out);
		}
		text += size;
	}
}

static unsigned print_foot(struct picture picture, FILE *out)
{
	const struct profile *profile = picture.report->profile;
	char text[4 * LINE_CHARACTERS + 64];

	picture.out = out;
	picture.foot_lines = 0;
	words_each_caveat(picture.report, print_foot_text, &picture);
	if (picture.least_embedded > 1) {
		snprintf(text, sizeof(text), "Frames of less than %s count only in their callers.",
			 words_weight(picture.least_embedded, report_metric(picture.report)).text);
		print_foot_text(&picture, text);
	}
	if (profile->sources.count == 1) {
		const char *command = profile->sources.items[0].command;
		int size = words_prefix_size(command, LINE_CHARACTERS - 1);

		snprintf(text, sizeof(text), "%.*s%s", size, command,
			 command[size] ? "\u2026" : "");
		print_foot_text(&picture, text);
	}
	return picture.foot_lines;
}

static void add_label(yajl_gen json, const struct call_label *label)
{
	json_open_array(json, NULL);
	json_text(json, NULL, label->text);
	json_text(json, NULL, colour(palette_of(label), label->text).text);
	json_text(json, NULL,
		  label->is_root || label->kind == FRAME_MARK ? ""
		  : label->kind == FRAME_NATIVE		      ? label->module
							      : palette_of(label)->name);
	yajl_gen_array_close(json);
}

static void print_data(const struct picture *picture, yajl_gen json)
{
	const struct call_tree *tree = picture->tree;
	uint64_t offset = 0;

	fputs("<metadata id=\"data\">", picture->out);
	yajl_gen_config(json, yajl_gen_print_callback, print_escaped, picture->out);
	json_open_object(json, NULL);
	json_text(json, "title", title_of(picture->report));
	json_text(json, "unit", words_unit(report_metric(picture->report)));
	json_integer(json, "decimals", report_metric(picture->report)->decimals);
	json_boolean(json, "hanging", picture->report->shape.reverse);
	json_integer(json, "total", tree->total);
	json_open_array(json, "labels");
	add_label(json, &(struct call_label){ .text = "all", .is_root = true });
	for (size_t i = 0; i < tree->labels.count; i++)
		add_label(json, &tree->labels.items[i]);
	yajl_gen_array_close(json);
	json_open_array(json, "nodes");
	for (size_t i = 0; i < tree->nodes.count; offset += tree->nodes.items[i++].self) {
		const struct call_node *node = &tree->nodes.items[i];

		if (node->total < picture->least_embedded)
			continue;
		json_integer(json, NULL, node->label + 1);
		json_integer(json, NULL, node->depth + 1);
		json_integer(json, NULL, offset);
		json_integer(json, NULL, node->total);
		json_integer(json, NULL, node->self);
	}
	yajl_gen_array_close(json);
	yajl_gen_map_close(json);
	fputs("</metadata>\n", picture->out);
}

static int print_picture(const struct report *report, const struct call_tree *tree, FILE *out,
			 struct error *error)
{
	uint64_t narrowest = tree->total * NARROWEST_FRAME / (WIDTH - 2 * MARGIN);
	struct picture picture = {
		.report = report,
		.tree = tree,
		.out = out,
		.least_drawn = least_weight(tree, narrowest + 1, DRAWN_LIMIT),
		.least_embedded = least_weight(tree, 1, EMBEDDED_LIMIT),
		.rows = 1,
	};
	yajl_gen json = yajl_gen_alloc(NULL);
	unsigned foot, height;

	if (!json)
		return error_no_memory(error);
	for (size_t i = 0; i < tree->nodes.count; i++)
		if (tree->nodes.items[i].total >= picture.least_drawn)
			picture.rows = MAX(picture.rows, tree->nodes.items[i].depth + 2);
	foot = HEAD + ROW * picture.rows;
	height = foot + ROW * print_foot(picture, NULL) + MARGIN;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		"viewBox=\"0 0 %d %u\">\n<style>\n%s</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height, style);
	print_frames(&picture);
	fprintf(out, "<g id=\"foot\" transform=\"translate(0 %u)\">\n", foot);
	print_foot(picture, out);
	fputs("</g>\n", out);
	print_head(&picture);
	print_data(&picture, json);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_graph_script);
	yajl_gen_free(json);
	return 0;
}

int format_svg(const struct report *report, FILE *out, struct error *error)
{
	struct call_tree tree;
	int result = call_tree_build(report->profile, &report->shape, &tree, error)
			     ?: print_picture(report, &tree, out, error);

	call_tree_clear(&tree);
	return result;
}
