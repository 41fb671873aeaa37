/* `stackfuse report`: merges profiles, and writes them in other formats. */
#include "cli/cli.h"

#include "base/interner.h"
#include "cli/history_input.h"
#include "cli/outputs.h"

#include <dirent.h>
#include <sys/stat.h>

struct inputs {
	ARRAY(char *) paths;
	struct interner files; /* by device and inode */
	struct arena arena;
};

static void print_help(void)
{
	fputs("Usage: stackfuse report [FILE...] [OPTIONS]\n\n"
	      "Reads recordings (default: stackfuse.db) and merges them on wall-clock time. A\n"
	      "folder stands for the .db files in it, and - for standard input. It needs no root.\n"
	      "It also reads folded stacks, the text of `perf script`, pprof files and PyTorch\n"
	      "traces, gzipped or not; --metric then takes their own metrics' names.\n\n",
	      stdout);
	outputs_print_help(stdout, OUTPUTS_FOR_REPORT);
	fputs("\nExamples:\n"
	      "  stackfuse report                               the hottest functions\n"
	      "  stackfuse report --metric gpu -o gpu.svg       kernels under their launchers\n"
	      "  stackfuse report --focus malloc --reverse -o malloc.svg\n"
	      "  stackfuse report rank*.db --by rank --from 10s --to 20s -o ranks.svg\n"
	      "  stackfuse report /var/lib/stackfuse --from 03:10 --to 03:15   an agent's history\n"
	      "  perf script | stackfuse report - -o perf.svg\n"
	      "  stackfuse report --redact -o shareable.db\n",
	      stdout);
}

/* A file that is named twice would count twice. */
static int add_file(struct inputs *inputs, const char *path, struct error *error)
{
	char *copy = arena_copy(&inputs->arena, path, strlen(path));
	struct stat status;
	bool added = true;

	if (strcmp(path, "-") != 0 && stat(path, &status) == 0) {
		const uint64_t key[] = { status.st_dev, status.st_ino };

		if (!interner_add(&inputs->files, key, sizeof(key), &added))
			return error_no_memory(error);
	}
	return !added || (copy && array_push(&inputs->paths, copy)) ? 0 : error_no_memory(error);
}

static bool is_file(const struct dirent *entry, const char *ending)
{
	return *entry->d_name != '.' && ends_with(entry->d_name, ending) &&
	       (entry->d_type == DT_REG || entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN);
}

static int is_recording(const struct dirent *entry)
{
	return is_file(entry, ".db");
}

/* As PyTorch's tensorboard_trace_handler names them. */
static int is_trace(const struct dirent *entry)
{
	return is_file(entry, ".pt.trace.json") || is_file(entry, ".pt.trace.json.gz");
}

static int add_path(struct inputs *inputs, const char *path, struct error *error)
{
	AUTO_FREE struct dirent **entries = NULL;
	struct stat status;
	int count, result = 0;

	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode) || history_input_is(path))
		return add_file(inputs, path, error);
	count = scandir(path, &entries, is_recording, versionsort);
	if (!count) {
		free(entries);
		entries = NULL;
		count = scandir(path, &entries, is_trace, versionsort);
	}
	if (count < 0)
		return error_system(error, -errno, "cannot read the folder %s", path);
	for (int i = 0; i < count; i++) {
		char file[PATH_MAX + NAME_MAX + 2];

		snprintf(file, sizeof(file), "%s/%s", path, entries[i]->d_name);
		result = result ?: add_file(inputs, file, error);
		free(entries[i]);
	}
	return count ? result
		     : error_set(error, -ENOENT,
				 "the folder %s has no .db file, nor a .pt.trace.json.", path);
}

static int add_paths(struct inputs *inputs, char **paths, struct error *error)
{
	int result = 0;

	if (!*paths && access("stackfuse.db", F_OK) < 0 && errno == ENOENT)
		return error_set(
			error, -ENOENT,
			"there is no stackfuse.db here.\n"
			"Name a recording, or make one with `stackfuse record -- COMMAND`.");
	if (!*paths)
		return add_file(inputs, "stackfuse.db", error);
	for (; *paths && !result; paths++)
		result = add_path(inputs, *paths, error);
	return result;
}

static int run(int argc, char **argv, struct outputs *outputs, struct inputs *inputs)
{
	static const struct option options[] = {
		OUTPUTS_LONG_OPTIONS,
		OUTPUTS_TASK_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const struct outputs_caller caller = outputs_default_caller();
	struct error error;
	int option, result;

	while ((option = getopt_long(argc, argv, ":hp:" OUTPUTS_SHORT_OPTIONS, options, NULL)) >=
	       0) {
		if (option == 'h') {
			print_help();
			return EXIT_SUCCESS;
		}
		if (option == 'p')
			option = OUTPUTS_PID;
		if (!outputs_takes_option(option))
			return cli_option_error("report", option, argv);
		if (outputs_option(outputs, option, optarg, &error))
			return cli_usage_error("report", "%s", error.message);
	}
	result = outputs_prepare(outputs, &caller, &error);
	if (result == -EINVAL)
		return cli_usage_error("report", "%s", error.message);
	if (result || add_paths(inputs, argv + optind, &error)) {
		cli_say("%s", error.message);
		return EXIT_FAILURE;
	}
	return outputs_write(outputs, inputs->paths.items, inputs->paths.count) ? EXIT_SUCCESS
										: EXIT_FAILURE;
}

int cli_report(int argc, char **argv)
{
	struct outputs *outputs = outputs_new(OUTPUTS_FOR_REPORT);
	struct inputs inputs = { 0 };
	int status = EXIT_FAILURE;

	if (outputs)
		status = run(argc, argv, outputs, &inputs);
	else
		cli_say("out of memory.");
	outputs_free(outputs);
	free(inputs.paths.items);
	interner_clear(&inputs.files);
	arena_clear(&inputs.arena);
	return status;
}
