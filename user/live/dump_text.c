/* A dump for people: the deadlocks, and then each group of threads with its stack. */
#include "live/dump.h"

#include "formats/words.h"

#include <inttypes.h>

enum {
	/* Past so many locks in a group, threads that wait alone on one with no holder share a
	 * line. */
	MOST_LOCK_LINES = 8,
	/* More would push a group's stack off the screen. */
	MOST_THREAD_LINES = 8,
	COMMAND_CHARACTERS = 160,
	LINE_WIDTH = 90,
};

static void write_thread(const struct dump_thread *thread, FILE *out)
{
	fprintf(out, "thread %u \"%s\"", thread->task.tid, thread->task.name);
}

static void write_lock(const struct dump_thread *thread, bool several, FILE *out)
{
	static const char *const names[] = {
		[DUMP_FUTEX] = "futex",
		[DUMP_MUTEX] = "mutex",
		[DUMP_RWLOCK] = "rwlock",
	};

	fputs(several ? " wait for " : " waits for ", out);
	if (thread->lock == DUMP_JOIN)
		fputs("the end of ", out);
	else if (thread->lock == DUMP_GIL)
		fputs("the GIL", out);
	else
		fprintf(out, "%s %#" PRIx64, names[thread->lock], thread->lock_address);
	if (thread->futex.timed && thread->lock != DUMP_GIL && thread->lock != DUMP_JOIN)
		fputs(" with a timeout", out);
	if (thread->lock != DUMP_JOIN && (thread->holder || thread->absent_holder))
		fputs(", held by ", out);
	if (thread->holder == thread)
		fputs("itself", out);
	else if (thread->holder)
		write_thread(thread->holder, out);
	if (thread->holder && thread->holder->task.pid != thread->task.pid)
		fprintf(out, " of PID %u", thread->holder->task.pid);
	if (thread->absent_holder)
		fprintf(out,
			"thread %u, which has ended, held it at a fork, or is outside the dump",
			thread->absent_holder);
}

/* The program's own innermost frame, as far as that can be told. */
static const struct profile_frame *find_place(const struct dump *dump,
					      const struct dump_thread *thread)
{
	const struct profile_frame *native = NULL;

	for (uint32_t stack = thread->stack; stack; stack = dump_caller(dump, stack)) {
		const struct profile_frame *frame = dump_frame(dump, stack);
		const char *file =
			path_name(dump->profile->modules.items[frame->module].path ?: "");

		if (frame->kind == FRAME_PYTHON)
			return frame;
		if (!native && frame->kind == FRAME_NATIVE && !starts_with(file, "libc.") &&
		    !starts_with(file, "libpthread"))
			native = frame;
	}
	return native;
}

static void write_cycle(const struct dump *dump, const struct dump_thread *first, FILE *out)
{
	const struct dump_thread *thread = first;

	fprintf(out, "\nDEADLOCK in PID %u (%s)\n", first->task.pid, first->task.process_name);
	do {
		const struct profile_frame *place = find_place(dump, thread);
		AUTO_FREE char *text = place ? profile_frame_text(place, true) : NULL;

		fputs("  ", out);
		write_thread(thread, out);
		write_lock(thread, false, out);
		if (text)
			fprintf(out, "\n      in %s", text);
		fputc('\n', out);
		thread = thread->holder;
	} while (thread != first);
}

static void write_deadlocks(const struct dump *dump, FILE *out)
{
	AUTO_FREE bool *written = calloc(dump->deadlocks + 1, sizeof(*written));

	for (size_t i = 0; written && i < dump->threads.count; i++) {
		const struct dump_thread *thread = &dump->threads.items[i];

		if (thread->deadlock && !written[thread->deadlock]) {
			written[thread->deadlock] = true;
			write_cycle(dump, thread, out);
		}
	}
}

static void write_process(const struct dump *dump, const struct dump_thread *thread, FILE *out)
{
	const char *command = profile_process_of(dump->profile, thread->named)->process.command;
	const char *rank = profile_process_of(dump->profile, thread->named)->process.rank;
	const struct container *container = profile_container_of(dump->profile, thread->named);

	fprintf(out, "  PID %u", thread->task.pid);
	if (thread->task.inner_pid && thread->task.inner_pid != thread->task.pid)
		fprintf(out, " (%u inside)", thread->task.inner_pid);
	if (*container->id || *container->job)
		fprintf(out, " in %s", container_title(container).text);
	if (rank && *rank)
		fprintf(out, ", rank %s", rank);
	if (!command || !*command)
		command = thread->task.process_name;
	fprintf(out, ": %.*s%s\n", words_prefix_size(command, COMMAND_CHARACTERS), command,
		command[words_prefix_size(command, COMMAND_CHARACTERS)] ? "…" : "");
}

/* Neighbours of one name become a range. */
static void write_threads(const struct dump_thread *const *threads, size_t count, FILE *out)
{
	int width = fprintf(out, count > 1 ? "    threads" : "    thread"), lines = 1;

	for (size_t first = 0, last; first < count; first = last + 1) {
		const struct wire_task *task = &threads[first]->task;

		for (last = first; last + 1 < count &&
				   threads[last + 1]->task.tid == threads[last]->task.tid + 1 &&
				   strcmp(threads[last + 1]->task.name, task->name) == 0;)
			last++;
		if (width > LINE_WIDTH - WIRE_NAME_SIZE && ++lines > MOST_THREAD_LINES) {
			if (strcmp(threads[first - 1]->task.name, task->name) == 0)
				fprintf(out, " \"%s\"", task->name);
			fprintf(out, " and %s more", words_count(count - first).text);
			return;
		}
		if (first)
			fputc(',', out);
		if (width > LINE_WIDTH - WIRE_NAME_SIZE)
			width = fprintf(out, "\n     ");
		width += fprintf(out, " %u", task->tid);
		if (last > first)
			width += fprintf(out, "-%u", threads[last]->task.tid);
		if (last + 1 == count || strcmp(threads[last + 1]->task.name, task->name) != 0)
			width += fprintf(out, " \"%s\"", task->name);
	}
}

static size_t count_on_one_lock(const struct dump_thread *const *threads, size_t count)
{
	size_t same = 1;

	while (same < count && threads[same]->lock_address == threads[0]->lock_address &&
	       threads[same]->holder == threads[0]->holder)
		same++;
	return same;
}

static int compare_ids(const void *first, const void *second)
{
	uint32_t a = (*(struct dump_thread *const *)first)->task.tid;
	uint32_t b = (*(struct dump_thread *const *)second)->task.tid;

	return (a > b) - (a < b);
}

static void write_members(const struct dump_thread *const *threads, size_t count, FILE *out)
{
	AUTO_FREE const struct dump_thread **alone = NULL;
	size_t locks = 0, alone_count = 0;

	for (size_t i = 0; i < count; i += count_on_one_lock(threads + i, count - i))
		locks++;
	if (locks > MOST_LOCK_LINES)
		alone = calloc(count, sizeof(*alone));
	for (size_t i = 0, same; i < count; i += same) {
		same = count_on_one_lock(threads + i, count - i);
		if (alone && same == 1 && threads[i]->lock == DUMP_FUTEX) {
			alone[alone_count++] = threads[i];
			continue;
		}
		write_threads(threads + i, same, out);
		if (threads[i]->lock)
			write_lock(threads[i], same > 1, out);
		fputc('\n', out);
	}
	if (!alone_count)
		return;
	qsort(alone, alone_count, sizeof(*alone), compare_ids);
	write_threads(alone, alone_count, out);
	fputs(alone_count > 1 ? " each wait for a futex of their own\n"
			      : " waits for a futex of its own\n",
	      out);
}

static void write_frame(const struct dump *dump, const struct profile_frame *frame, FILE *out)
{
	static const char *const labels[] = {
		[FRAME_NATIVE] = "", [FRAME_KERNEL] = "kernel",	  [FRAME_MARK] = "",
		[FRAME_JIT] = "jit", [FRAME_INLINED] = "inlined", [FRAME_PYTHON] = "python",
	};
	const char *file = path_name(dump->profile->modules.items[frame->module].path ?: "");

	fprintf(out, "      %-8s%s", frame->kind < ARRAY_SIZE(labels) ? labels[frame->kind] : "",
		frame->name);
	if (frame->file && *frame->file) {
		fprintf(out, " (%s",
			frame->kind == FRAME_PYTHON ? frame->file : path_name(frame->file));
		fprintf(out, frame->line ? ":%u)" : ")", frame->line);
	} else if (frame->kind == FRAME_NATIVE && *file && !starts_with(frame->name, file)) {
		fprintf(out, " (%s)", file);
	}
	fputc('\n', out);
}

static void write_stack(const struct dump *dump, uint32_t innermost, bool native, FILE *out)
{
	bool has_python = false;

	for (uint32_t stack = innermost; stack; stack = dump_caller(dump, stack))
		has_python |= dump_frame(dump, stack)->kind == FRAME_PYTHON;
	for (uint32_t stack = innermost; stack;) {
		const struct profile_frame *frame = dump_frame(dump, stack);
		size_t repeats = 0;

		for (stack = dump_caller(dump, stack); stack && dump_frame(dump, stack) == frame;
		     stack = dump_caller(dump, stack))
			repeats++;
		if (!native && has_python && frame->kind != FRAME_PYTHON &&
		    frame->kind != FRAME_MARK)
			continue;
		write_frame(dump, frame, out);
		if (repeats > 1)
			fprintf(out, "      %-8s… %s\n", "",
				words_counted(repeats, "more time").text);
		else if (repeats)
			write_frame(dump, frame, out);
	}
}

static void write_group(const struct dump *dump, const struct dump_group *group, bool native,
			FILE *out)
{
	const struct dump_thread *first = group->threads[0];
	const char *wait = dump_kernel_wait(dump, first), *call = dump_system_call(dump, first);

	fprintf(out, "\n%s: %s", words_counted(group->count, "thread").text, first->state);
	if (*wait)
		fprintf(out, " in %s", wait);
	if (*call)
		fprintf(out, ", system call %s", call);
	fputc('\n', out);
	for (size_t i = 0, end; i < group->count; i = end) {
		for (end = i; end < group->count &&
			      group->threads[end]->task.pid == group->threads[i]->task.pid;)
			end++;
		write_process(dump, group->threads[i], out);
		write_members(group->threads + i, end - i, out);
	}
	write_stack(dump, first->stack, native, out);
	if (!first->named && !dump->kernel_only)
		fputs("      (no stack: it was never still for long enough, and no timer met it)\n",
		      out);
}

void dump_write_text(const struct dump *dump, bool native, FILE *out)
{
	fprintf(out, "%s in %s %s, with %s, at %s\n",
		words_counted(dump->threads.count, "thread").text,
		words_count(dump->processes).text, dump->processes == 1 ? "process" : "processes",
		words_counted(dump->groups.count, "distinct stack").text,
		words_time(dump->wall_ns).text);
	if (dump->ended)
		fprintf(out, "%s more ended during the dump.\n", words_count(dump->ended).text);
	write_deadlocks(dump, out);
	for (size_t i = 0; i < dump->groups.count; i++)
		write_group(dump, &dump->groups.items[i], native, out);
	for (size_t i = 0; i < dump->profile->losses.count; i++) {
		char text[WORDS_LOSS_SIZE];

		words_on_loss(&dump->profile->losses.items[i], text);
		fprintf(out, "%s%s\n", i ? "" : "\n", text);
	}
}
