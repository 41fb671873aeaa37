/* Lays a view out as lines of text, for a terminal or a file. Widths follow the locale. */
#pragma once

#include "live/top_view.h"

enum top_style {
	TOP_PLAIN,
	TOP_TITLE,
	TOP_HEADING,
	TOP_SELECTED,
	TOP_ALERT,
};

struct top_canvas {
	int width, height;
	/* The text is safe to print, and no wider than the canvas. */
	void (*put)(void *context, int y, const char *text, enum top_style style);
	void *context;
};

void top_page_draw(const struct top_view *view, const struct top_canvas *canvas);

/* The overview with so many rows of each table, and every loss. */
void top_page_print(const struct top_view *view, size_t rows, FILE *out);
