/*
 * `stackfuse top`. A child collects and the parent shows, so that neither a stopped terminal nor a
 * crash in the collector harms the other. Whichever lives longer tidies up.
 */
#include "base/clock.h"
#include "cli/cli.h"
#include "cli/collector.h"
#include "cli/live_start.h"
#include "cli/top_options.h"
#include "live/top_feed.h"
#include "live/top_page.h"
#include "live/top_terminal.h"

#include <locale.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	TICK_MS = 500,
	SILENCE_SECONDS = 3,
	FAREWELL_MS = 5000,
};

struct run {
	struct top_options options;
	struct top_view view;
	struct top_terminal terminal;
	char *folder;
	int socket;
	pid_t child;

	bool is_stale; /* the window ends well before the next file */
	uint64_t last_file, heard_ns, pages;
	struct error failure;
	volatile sig_atomic_t has_screen;
};

/* A signal handler has no other way to it. */
static struct run *current;

/*
 * Has the child tidy up and leave the terminal alone. False if it hangs. In a container our exit
 * would kill it, so even a signal's handler waits.
 */
static bool dismiss_child(const struct run *run)
{
	/* With no events asked for, only the hang-up ends this. */
	struct pollfd link = { run->socket, 0, 0 };
	int ready;

	send(run->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	while ((ready = poll(&link, 1, FAREWELL_MS)) < 0 && errno == EINTR)
		continue;
	return ready > 0;
}

/* It ends the process here, since the main loop may be stuck on a full pipe. */
static void end_by_signal(int number)
{
	if (current && current->has_screen)
		top_terminal_rescue(&current->terminal, true);
	if (current)
		dismiss_child(current);
	if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGPIPE)
		_exit(EXIT_SUCCESS);
	raise(number);
}

static void catch_signals(struct run *run, const sigset_t *ending)
{
	struct sigaction action = { .sa_handler = end_by_signal, .sa_flags = SA_RESETHAND };

	current = run;
	action.sa_mask = *ending;
	for (int number = 1; number < NSIG; number++)
		if (sigismember(ending, number) == 1 || number == SIGSEGV || number == SIGBUS ||
		    number == SIGABRT || number == SIGFPE || number == SIGILL)
			sigaction(number, &action, NULL);
}

/* Its signals stay blocked: it ends when the viewer does. */
static void run_child(struct run *run, struct recorder_options *recorder, int socket)
{
	ssize_t heard;
	char farewell;

	setsid();
	recorder->capture.own_pids[1] = run->options.record.self ? 0 : getpid();
	top_feed_run(recorder, run->folder, socket);
	/* News that the viewer never read makes the first try fail. */
	while ((heard = recv(socket, &farewell, 1, 0)) < 0 &&
	       (errno == ECONNRESET || errno == EINTR))
		continue;
	if (heard != 1 && !run->options.batch)
		top_terminal_rescue(&run->terminal, false);
	top_feed_remove_folder(run->folder);
}

static int start_child(struct run *run, struct recorder_options *recorder)
{
	AUTO_FREE char *unused_path = NULL;
	sigset_t ending, before;
	int ends[2], result;

	live_list_ending_signals(&ending);
	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(&run->failure, -errno, "cannot make a socket");
	run->socket = ends[0];
	sigprocmask(SIG_BLOCK, &ending, &before);
	result = live_make_temporary(&run->folder, &unused_path, &run->failure);
	if (!result && (run->child = fork()) < 0) {
		result = error_system(&run->failure, -errno, "cannot start a process");
		top_feed_remove_folder(run->folder);
	}
	if (!result && !run->child) {
		close(ends[0]);
		run_child(run, recorder, ends[1]);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	catch_signals(run, &ending);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static void stop_child(struct run *run)
{
	if (dismiss_child(run))
		waitpid(run->child, NULL, 0);
	else
		kill(run->child, SIGKILL);
	top_feed_remove_folder(run->folder);
}

static void take_message(struct run *run, const char *text)
{
	if (top_window_add_message(&run->view.window, text) && run->options.batch)
		cli_say("%s", text);
}

static int take_profile(struct run *run, const struct profile *profile)
{
	struct top_view *view = &run->view;

	top_window_count_losses(&view->window, profile);
	for (size_t i = 0; i < profile->notes.count; i++)
		take_message(run, profile->notes.items[i]);
	if (view->paused) {
		run->is_stale = true;
		return 0;
	}
	if (run->is_stale && !run->options.batch)
		top_window_empty(&view->window);
	run->is_stale = false;
	return top_window_add(&view->window, profile) ? 0 : error_no_memory(&run->failure);
}

static int take_file(struct run *run, uint64_t file)
{
	struct profile *profile = profile_new();
	struct error error;
	int result;

	if (!profile)
		return error_no_memory(&run->failure);
	result = top_feed_read(run->folder, file, profile, &error);
	if (result < 0 && result != -ENOENT)
		take_message(run, error.message);
	if (result == 0) {
		run->view.window.unread_seconds += file - run->last_file - 1;
		run->is_stale |= file != run->last_file + 1;
		run->last_file = file;
	}
	result = result < 0 ? 0 : take_profile(run, profile);
	profile_free(profile);
	return result;
}

static int take_news(struct run *run, const struct top_news *news)
{
	run->heard_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (news->kind == TOP_NEWS_FILE)
		return take_file(run, news->file);
	if (news->kind == TOP_NEWS_MESSAGE)
		take_message(run, news->text);
	if (news->kind != TOP_NEWS_ENDED)
		return 0;
	run->view.ended = true;
	return *news->text ? error_set(&run->failure, -EIO, "%s", news->text) : 0;
}

static int await_news(struct run *run, struct top_news *news)
{
	while (!top_feed_receive(run->socket, news))
		poll(&(struct pollfd){ run->socket, POLLIN, 0 }, 1, -1);
	return take_news(run, news);
}

static int update(struct run *run)
{
	return top_view_update(&run->view) ? 0 : error_no_memory(&run->failure);
}

static int print_page(struct run *run)
{
	if (update(run) < 0)
		return -ENOMEM;
	top_page_print(&run->view, run->options.rows, stdout);
	top_window_empty(&run->view.window);
	run->pages++;
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_system(&run->failure, -(errno ?: EIO), "cannot write the page");
	return 0;
}

static int print_pages(struct run *run)
{
	const struct top_view *view = &run->view;
	struct top_news news;
	int result = 0;

	setlocale(LC_CTYPE, "C.UTF-8");
	while (!result && !view->ended &&
	       (!run->options.count || run->pages < run->options.count)) {
		result = await_news(run, &news);
		if (!result &&
		    (top_window_is_full(&view->window) || (view->ended && view->window.count)))
			result = print_page(run);
	}
	return result;
}

/* 1 to go on, 0 to quit. */
static int follow_once(struct run *run)
{
	struct top_view *view = &run->view;
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 },
				{ view->ended ? -1 : run->socket, POLLIN, 0 } };
	struct top_news news;
	uint64_t silent_seconds;

	top_terminal_draw(view);
	poll(fds, ARRAY_SIZE(fds), TICK_MS);
	if (fds[0].revents & ~POLLIN)
		return 0;
	for (int key; (key = top_terminal_read_key()) >= 0;) {
		if (!top_view_press(view, key))
			return 0;
		if (update(run) < 0)
			return -ENOMEM;
	}
	if (fds[1].revents && top_feed_receive(run->socket, &news) &&
	    (take_news(run, &news) < 0 || update(run) < 0))
		return -EIO;
	silent_seconds = (clock_read_ns(CLOCK_MONOTONIC) - run->heard_ns) / NS_PER_SECOND;
	view->silent_seconds = silent_seconds >= SILENCE_SECONDS ? silent_seconds : 0;
	return 1;
}

static int show(struct run *run)
{
	struct top_news news = { .kind = TOP_NEWS_MESSAGE };
	int result = update(run);

	/* A failure to start is told on the ordinary screen. */
	while (!result && news.kind == TOP_NEWS_MESSAGE)
		result = await_news(run, &news);
	if (result < 0)
		return result;
	setlocale(LC_CTYPE, "");
	run->has_screen = true;
	if (!top_terminal_open())
		return error_set(&run->failure, -EIO, "cannot set up the terminal. Try --batch.");
	while ((result = follow_once(run)) > 0)
		continue;
	top_terminal_close();
	run->has_screen = false;
	return result;
}

static void choose_mode(struct run *run)
{
	run->options.batch |= !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO);
	if (run->options.batch || top_terminal_examine(&run->terminal))
		return;
	cli_say("a terminal of type \"%s\" cannot show the live view, so pages are printed. "
		"Set TERM.",
		getenv("TERM") ?: "");
	run->options.batch = true;
}

static int prepare_and_show(struct run *run, struct collector_texts *texts)
{
	struct record_options *given = &run->options.record;
	struct recorder_options recorder;
	int result;

	if ((result = live_start(given->arguments, &given->target, &run->failure)) ||
	    (result = collector_describe(given, texts, &recorder, &run->failure)))
		return result;
	run->view.target = texts->target;
	choose_mode(run);
	if ((result = start_child(run, &recorder)))
		return result;
	result = run->options.batch ? print_pages(run) : show(run);
	stop_child(run);
	return result;
}

int cli_top(int argc, char **argv)
{
	struct run run = { .socket = -1, .view.focus = TOP_PROCESSES };
	struct collector_texts texts = { 0 };
	int status = top_options_parse(argc, argv, &run.options, &run.view);

	if (status < 0) {
		status = prepare_and_show(&run, &texts) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
		if (status)
			cli_say("%s", run.failure.message);
	}
	current = NULL;
	cleanup_close(&run.socket);
	free(run.folder);
	top_view_clear(&run.view);
	collector_texts_clear(&texts);
	record_options_clear(&run.options.record);
	return status;
}
