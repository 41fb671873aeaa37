/* `stackfuse record`: runs the command, minds the signals and the terminal, and writes the outputs.
 */
#include "cli/cli.h"
#include "cli/collector_link.h"
#include "cli/command.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

struct run {
	struct record_options options;
	struct command command;
	struct collector_link link;
	ARRAY(int) targets; /* pidfds of those given by -p that still run */
	int signals;
	bool began, stopping, failed;
	bool showing_progress;
};

static int open_targets(struct run *run, struct error *error)
{
	struct id_list *pids = &run->options.target.pids;

	for (size_t i = 0; i < pids->ids.count; i++) {
		int fd = (int)syscall(SYS_pidfd_open, pids->ids.items[i], 0);

		if (fd < 0 && errno == ESRCH)
			return error_set(error, -ESRCH, "there is no process with PID %u.",
					 pids->ids.items[i]);
		if (fd < 0)
			return error_system(error, -errno, "cannot watch PID %u",
					    pids->ids.items[i]);
		if (!array_push(&run->targets, fd)) {
			close(fd);
			return error_no_memory(error);
		}
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0)
			return error_set(error, -ESRCH, "PID %u has already ended.",
					 pids->ids.items[i]);
	}
	return 0;
}

/* A signal that we were told to ignore, as nohup does with HUP, stays ignored. */
static int catch_signals(struct run *run, struct error *error)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	run->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return run->signals < 0 ? error_system(error, -errno, "cannot catch signals") : 0;
}

/*
 * False for a signal that is the command's business alone, such as a JVM's request for a thread
 * dump or a scheduler's for a checkpoint. The terminal sends its signals to the command itself.
 */
static bool pass_signal_on(const struct run *run)
{
	struct signalfd_siginfo caught;

	if (read(run->signals, &caught, sizeof(caught)) != sizeof(caught) || !run->command.pid)
		return true;
	if (caught.ssi_code != SI_KERNEL || getpgid(run->command.pid) != getpgrp() ||
	    (caught.ssi_signo == SIGHUP && getsid(0) == getpid()))
		kill(run->command.pid, (int)caught.ssi_signo);
	return !run->began || caught.ssi_signo == SIGINT || caught.ssi_signo == SIGTERM ||
	       caught.ssi_signo == SIGHUP;
}

static void clear_progress(struct run *run)
{
	if (run->showing_progress)
		fputs("\r\033[K", stderr);
	run->showing_progress = false;
}

/* A line that rewrites itself would garble what a command prints on the same terminal. */
static void show_progress(struct run *run, const char *text)
{
	const char *terminal = getenv("TERM");

	if (tcgetpgrp(STDERR_FILENO) != getpgrp() || (terminal && strcmp(terminal, "dumb") == 0) ||
	    (run->options.command && isatty(STDOUT_FILENO)))
		return;
	fprintf(stderr, "\r\033[Kstackfuse: %s\r", text);
	run->showing_progress = true;
}

static void stop(struct run *run)
{
	run->stopping = true;
	collector_link_stop(&run->link);
}

static void begin(struct run *run, const char *what)
{
	const struct record_options *options = &run->options;
	struct error error;

	if (!record_targets_command(options) || isatty(STDERR_FILENO))
		cli_say("%s%s", what,
			options->command || options->duration_ns ? "." : ". Ctrl+C stops.");
	run->began = !options->command ||
		     (!run->stopping &&
		      command_release(&run->command, options->command[0], &error) == 0);
	if (run->began)
		outputs_confirm_recording(options->outputs);
	if (run->began || run->stopping)
		return;
	cli_say("%s", error.message);
	stop(run);
}

/* False after the last. */
static bool take_report(struct run *run)
{
	struct collector_report report;

	collector_link_read(&run->link, &report);
	if (report.news == COLLECTOR_PROGRESS) {
		show_progress(run, report.text);
		return true;
	}
	clear_progress(run);
	if (report.news == COLLECTOR_READY)
		begin(run, report.text);
	else if (report.text[0])
		cli_say("%s", report.text);
	run->failed |= report.news == COLLECTOR_DONE && report.text[0];
	return report.news != COLLECTOR_DONE;
}

static void follow_recording(struct run *run)
{
	for (;;) {
		/* All targets must end, so it is enough to wait for one at a time. */
		int target = run->targets.count ? run->targets.items[run->targets.count - 1] : -1;
		struct pollfd fds[] = { { run->link.report_fd, POLLIN, 0 },
					{ run->signals, POLLIN, 0 },
					{ run->command.pidfd, POLLIN, 0 },
					{ target, POLLIN, 0 } };

		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[1].revents) {
			if (pass_signal_on(run))
				stop(run);
		} else if (fds[0].revents) {
			if (!take_report(run))
				return;
		} else if (fds[2].revents) {
			command_wait(&run->command);
			stop(run);
		} else if (fds[3].revents) {
			close(target);
			if (!--run->targets.count)
				stop(run);
		}
	}
}

/* The command may outlast the recording, and its status is still ours to give. */
static void follow_command(struct run *run)
{
	struct pollfd fds[] = { { run->command.pidfd, POLLIN, 0 }, { run->signals, POLLIN, 0 } };

	if (run->began && run->command.pid && !run->stopping && !run->options.kill &&
	    poll(fds, 1, 0) == 0)
		cli_say("the recording is over; waiting for the command to end.");
	while (run->began && run->command.pid && !fds[0].revents)
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			pass_signal_on(run);
	command_wait(&run->command);
}

static void record(struct run *run, const char *path)
{
	struct outputs *outputs = run->options.outputs;
	struct error error;

	if (collector_link_start(&run->link, &run->options, path, run->command.pid, &error) < 0) {
		cli_say("%s", error.message);
		run->failed = true;
	} else {
		follow_recording(run);
	}
	if (run->began && run->options.kill && run->command.pid)
		kill(run->command.pid, SIGTERM);
	if (run->began)
		run->failed |= !outputs_finish_recording(outputs);
	else
		outputs_abandon_recording(outputs);
	collector_link_finish(&run->link);
}

static int prepare_and_record(struct run *run)
{
	struct outputs_caller caller = outputs_default_caller();
	struct record_options *options = &run->options;
	struct error error;
	const char *path = NULL;
	int result;

	collector_fill_standard_streams();
	result = outputs_prepare(options->outputs, &caller, &error);
	if (!result && options->command)
		result = command_start(options, &run->command, &error);
	if (result == -EINVAL)
		return cli_usage_error("record", "%s", error.message);
	if (result || catch_signals(run, &error) || open_targets(run, &error) ||
	    outputs_begin_recording(options->outputs, &path, &error)) {
		cli_say("%s", error.message);
		run->failed = true;
	} else {
		record(run, path);
	}
	follow_command(run);
	return run->failed ? EXIT_RECORD_FAILED : run->command.status;
}

int cli_record(int argc, char **argv)
{
	struct run run = { .command = { .pidfd = -1, .channel = -1 }, .signals = -1 };
	int status = record_options_parse(argc, argv, &run.options);

	if (status < 0)
		status = prepare_and_record(&run);
	for (size_t i = 0; i < run.targets.count; i++)
		close(run.targets.items[i]);
	free(run.targets.items);
	cleanup_close(&run.signals);
	record_options_clear(&run.options);
	return status;
}
