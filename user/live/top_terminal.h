/* The terminal on standard input and output, through ncurses. */
#pragma once

#include "live/top_view.h"

#include <termios.h>

/* All that is needed to put a terminal back, with no help from ncurses. */
struct top_terminal {
	struct termios modes;
	char leave[256];
};

/* Changes nothing. False if the terminal's type is unknown, or cannot move its cursor. */
bool top_terminal_examine(struct top_terminal *terminal);

bool top_terminal_open(void);
void top_terminal_close(void);

/* Safe in a signal handler, and in another process. A shell that has taken over keeps its modes. */
void top_terminal_rescue(const struct top_terminal *terminal, bool with_modes);

void top_terminal_draw(const struct top_view *view);

/* A byte or an enum top_key, or -1 if none is waiting. */
int top_terminal_read_key(void);
