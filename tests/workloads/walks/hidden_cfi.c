/*
 * Usage: hidden_cfi [-v] COMMAND...
 *
 * Samples a command, and walks each snapshot three times: with all CFI, without that of the
 * innermost frame's file, and with none. The first walk is the truth for the other two. Prints JSON
 * on its last line, and with -v the first frame at which each wrong walk went astray.
 */
#include "base/clock.h"
#include "base/common.h"
#include "capture/capture.h"
#include "process/table.h"
#include "unwind/unwind.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

struct tally {
	uint64_t right, cut;
	uint64_t omitting; /* whole, and with only true frames, but not with all of them */
	uint64_t inventing;
};

struct experiment {
	struct process_table *table;
	struct process *process;
	struct hash_map twins; /* of binaries: the same file, with its CFI hidden */
	const struct binary *hidden;
	bool hide_all, verbose;
	struct tally innermost, all;
	struct unwind_result truth, walk;
};

static struct binary *twin_of(struct experiment *experiment, struct binary *binary)
{
	struct binary *twin = hash_map_get_pointer(&experiment->twins, (uintptr_t)binary);

	if (twin)
		return twin;
	twin = binary_new(dup(binary->fd), binary->path);
	if (!twin || !hash_map_put_pointer(&experiment->twins, (uintptr_t)binary, twin))
		abort();
	twin->cfi_sought = twin->debug_frame.sought = true;
	return twin;
}

static void retire(void *owner, struct binary *binary)
{
	struct experiment *experiment = owner;

	binary_free(hash_map_get_pointer(&experiment->twins, (uintptr_t)binary));
	hash_map_remove(&experiment->twins, (uintptr_t)binary);
	binary_free(binary);
}

static bool find_code(void *context, uint64_t address, struct unwind_code *code)
{
	struct experiment *experiment = context;
	struct mapping *mapping = address_space_find(&experiment->process->space, address);
	struct binary *binary = mapping ? process_open(experiment->process, mapping) : NULL;

	if (binary && (experiment->hide_all || binary == experiment->hidden))
		binary = twin_of(experiment, binary);
	if (mapping)
		*code = (struct unwind_code){ mapping->start, mapping->end, mapping->offset,
					      binary };
	return mapping;
}

static bool is_same(const struct unwind_frame *a, const struct unwind_frame *b)
{
	return a->kind == UNWIND_SITE && b->kind == UNWIND_SITE &&
	       a->site->offset == b->site->offset &&
	       strcmp(a->site->binary->path, b->site->binary->path) == 0;
}

static void tell_of(const struct experiment *experiment, const char *fault, size_t index)
{
	const struct site *site = experiment->truth.frames[index].site;

	if (experiment->verbose)
		printf("%s %s after %s+0x%" PRIx64 "\n", experiment->hide_all ? "all" : "innermost",
		       fault, site->binary->path, site->offset);
}

static void judge(const struct experiment *experiment, struct tally *tally)
{
	const struct unwind_result *truth = &experiment->truth, *walk = &experiment->walk;
	size_t agreed = 0, next = 0, count = 0;

	for (size_t i = 0; i < walk->count; i++) {
		if (walk->frames[i].kind == UNWIND_RECOVERED)
			continue;
		while (next < truth->count && !is_same(&truth->frames[next], &walk->frames[i]))
			next++;
		agreed += next < truth->count && next == count;
		next++;
		count++;
	}
	if (next > truth->count) {
		tally->inventing++;
		tell_of(experiment, "inventing", agreed - 1);
	} else if (walk->end != UNWIND_WHOLE && agreed == count) {
		tally->cut++;
		tell_of(experiment, "cut", agreed - 1);
	} else if (count < truth->count) {
		tally->omitting++;
		tell_of(experiment, "omitting", agreed - 1);
	} else {
		tally->right++;
	}
}

static bool is_by_cfi_alone(const struct unwind_result *walk)
{
	for (size_t i = 0; i < walk->count; i++)
		if (walk->frames[i].kind != UNWIND_SITE ||
		    walk->frames[i].site->rule.kind == RULE_NONE)
			return false;
	return walk->end == UNWIND_WHOLE && walk->count;
}

static void compare(struct experiment *experiment, const struct wire_snapshot *snapshot)
{
	struct unwind_source source = { .find_code = find_code, .context = experiment };

	experiment->process = process_table_get_at(experiment->table, &snapshot->header.task,
						   snapshot->registers.ip);
	if (!experiment->process || experiment->process->in_exec)
		return;
	experiment->hidden = NULL;
	experiment->hide_all = false;
	unwind(snapshot, &source, &experiment->truth);
	if (!is_by_cfi_alone(&experiment->truth))
		return;
	experiment->hidden = experiment->truth.frames[0].site->binary;
	unwind(snapshot, &source, &experiment->walk);
	judge(experiment, &experiment->innermost);
	experiment->hide_all = true;
	unwind(snapshot, &source, &experiment->walk);
	judge(experiment, &experiment->all);
}

static void handle(void *context, const struct capture_event *event)
{
	struct experiment *experiment = context;
	struct process_table *table = experiment->table;
	const void *record = event->record;

	process_table_context(table)->time_ns = event->time_ns;
	if (event->kind == CAPTURE_MAPPING)
		process_table_map(table, event->pid, &event->mapping);
	else if (event->kind == CAPTURE_EXEC_BEGUN)
		process_table_begin_exec(table, event->pid);
	else if (event->kind != CAPTURE_RECORD)
		return;
	else if (event->record->kind == WIRE_SAMPLE)
		compare(experiment, record);
	else if (event->record->kind == WIRE_FORK)
		process_table_fork(table, record);
	else if (event->record->kind == WIRE_EXEC)
		process_table_end_exec(table, record);
	else if (event->record->kind == WIRE_EXIT)
		process_table_exit(table, record);
}

static void print_tally(const char *name, const struct tally *tally)
{
	printf("\"%s\": {\"right\": %" PRIu64 ", \"cut\": %" PRIu64 ", \"omitting\": %" PRIu64
	       ", \"inventing\": %" PRIu64 "}",
	       name, tally->right, tally->cut, tally->omitting, tally->inventing);
}

static pid_t start_stopped(char **command)
{
	pid_t pid = fork();

	if (!pid) {
		raise(SIGSTOP);
		execvp(command[0], command);
		_exit(127);
	}
	waitpid(pid, NULL, WUNTRACED);
	return pid;
}

int main(int argc, char **argv)
{
	static struct experiment experiment;
	struct capture *capture;
	struct error error;
	int status = 0;
	pid_t pid;

	experiment.verbose = argc > 1 && strcmp(argv[1], "-v") == 0;
	if (argc < 2 + experiment.verbose)
		return 2;
	if (capture_new(&(struct capture_options){ .rate_hz = 999 }, &capture, &error) < 0) {
		fprintf(stderr, "hidden_cfi: %s\n", error.message);
		return 1;
	}
	experiment.table = process_table_new(
		&(struct process_hooks){ .retire = retire, .owner = &experiment }, false);
	if (!experiment.table || (pid = start_stopped(argv + 1 + experiment.verbose)) < 0)
		return 1;
	process_table_context(experiment.table)->wall_offset_ns =
		(int64_t)(clock_read_ns(CLOCK_REALTIME) - capture_now_ns(capture));
	capture_add_process(capture, pid, WIRE_SCOPE_AFTER_EXEC);
	process_table_add(experiment.table, pid);
	capture_run_timers(capture, true);
	kill(pid, SIGCONT);
	for (bool ended = false; !ended;) {
		ended = waitpid(pid, &status, WNOHANG) != 0;
		poll(&(struct pollfd){ capture_fd(capture), POLLIN, 0 }, 1, 20);
		capture_drain(capture, capture_now_ns(capture),
			      &(struct capture_handler){ handle, &experiment });
	}
	printf("{");
	print_tally("innermost", &experiment.innermost);
	printf(", ");
	print_tally("all", &experiment.all);
	printf("}\n");
	process_table_free(experiment.table);
	capture_free(capture);
	return status != 0;
}
