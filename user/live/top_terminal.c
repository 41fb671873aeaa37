#include "live/top_terminal.h"

#include "base/common.h"
#include "live/top_page.h"

#include <curses.h>
#include <term.h>

enum {
	ESCAPE_MS = 50,
	CONTROL_L = 'L' - '@',
};

bool top_terminal_examine(struct top_terminal *terminal)
{
	/* Plain text, a visible cursor, ordinary arrow keys and the shell's screen. */
	static const char *const steps[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	size_t size = 0;
	bool is_capable;
	int status;

	if (tcgetattr(STDOUT_FILENO, &terminal->modes) < 0 ||
	    setupterm(NULL, STDOUT_FILENO, &status) != OK)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		const char *step = tigetstr(steps[i]) ?: "";
		size_t step_size = strcspn(step, "$"); /* without a delay */

		if (size + step_size < sizeof(terminal->leave)) {
			memcpy(terminal->leave + size, step, step_size);
			size += step_size;
		}
	}
	terminal->leave[size] = '\0';
	is_capable = tigetstr("cup");
	del_curterm(cur_term);
	return is_capable;
}

bool top_terminal_open(void)
{
	if (!newterm(NULL, stdout, stdin))
		return false;
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(ESCAPE_MS);
	curs_set(0);
	if (has_colors() && !getenv("NO_COLOR") && start_color() == OK &&
	    use_default_colors() == OK)
		init_pair(1, COLOR_RED, -1);
	return true;
}

void top_terminal_close(void)
{
	endwin();
}

void top_terminal_rescue(const struct top_terminal *terminal, bool with_modes)
{
	if (with_modes) {
		pid_t foreground = tcgetpgrp(STDOUT_FILENO);

		/* It was put back when we were suspended. */
		if (foreground > 0 && foreground != getpgrp())
			return;
		tcsetattr(STDOUT_FILENO, TCSANOW, &terminal->modes);
	}
	(void)!write(STDOUT_FILENO, terminal->leave, strlen(terminal->leave));
}

static void put(void *context, int y, const char *text, enum top_style style)
{
	const int looks[] = {
		[TOP_PLAIN] = A_NORMAL,
		[TOP_TITLE] = A_BOLD,
		[TOP_HEADING] = A_REVERSE,
		[TOP_SELECTED] = A_BOLD | A_UNDERLINE,
		[TOP_ALERT] = A_BOLD | COLOR_PAIR(COLOR_PAIRS > 1 && !getenv("NO_COLOR")),
	};

	(void)context;
	attrset(looks[style]);
	mvaddstr(y, 0, text);
}

void top_terminal_draw(const struct top_view *view)
{
	erase();
	top_page_draw(view, &(struct top_canvas){ COLS, LINES, put, NULL });
	refresh();
}

int top_terminal_read_key(void)
{
	static const int keys[][2] = {
		{ KEY_UP, TOP_KEY_UP },		  { KEY_DOWN, TOP_KEY_DOWN },
		{ KEY_LEFT, TOP_KEY_LEFT },	  { KEY_RIGHT, TOP_KEY_RIGHT },
		{ KEY_PPAGE, TOP_KEY_PAGE_UP },	  { KEY_NPAGE, TOP_KEY_PAGE_DOWN },
		{ KEY_HOME, TOP_KEY_HOME },	  { KEY_END, TOP_KEY_END },
		{ KEY_BACKSPACE, TOP_KEY_ERASE }, { '\b', TOP_KEY_ERASE },
		{ KEY_ENTER, TOP_KEY_ENTER },	  { '\r', TOP_KEY_ENTER },
	};
	int key = getch();

	if (key == CONTROL_L)
		clearok(curscr, TRUE);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (key == keys[i][0])
			return keys[i][1];
	return key > UCHAR_MAX ? TOP_KEY_OTHER : key;
}
