/* Chooses the subcommand. */
#include "cli/cli.h"
#include "cli/collector.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *purpose;
} subcommands[] = {
	{ "record", cli_record, "record a command, running processes or the whole machine" },
	{ "report", cli_report, "turn recordings into text, flame graphs and more" },
	{ "diff", cli_diff, "what got slower or faster, and whether it is more than noise" },
	{ "top", cli_top, "the hottest containers, processes, functions and GPU kernels, live" },
	{ "dump", cli_dump, "every thread's stack now, blocked ones too: for hangs" },
	{ "agent", cli_agent, "profile all the time, and keep the history" },
	{ "doctor", cli_doctor, "what works on this machine, and how to mend the rest" },
	{ "env", cli_env, "the variables that load the GPU shim, for jobs started elsewhere" },
};

static void print_help(FILE *out)
{
	fputs("Usage: stackfuse SUBCOMMAND [OPTIONS]\n\n"
	      "Shows where a machine's time goes, as whole stacks from native code through the\n"
	      "kernel to the GPU, with no rebuild of the program.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		fprintf(out, "  %-8s %s\n", subcommands[i].name, subcommands[i].purpose);
	fputs("\nExamples:\n"
	      "  stackfuse record -- ./server --port 80    write stackfuse.db and stackfuse.html\n"
	      "  stackfuse record -a -d 10                 the whole machine for ten seconds\n"
	      "  stackfuse report                          the hottest functions of stackfuse.db\n"
	      "\n`stackfuse SUBCOMMAND --help` lists its options; --version prints the version.\n",
	      out);
}

static int run(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (strcmp(argv[0], subcommands[i].name) == 0)
			return subcommands[i].run(argc, argv);
	if (strcmp(argv[0], COLLECTOR_SUBCOMMAND) == 0)
		return cli_collector(argc, argv);
	return cli_usage_error("", "unknown subcommand \"%s\".", argv[0]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run(2, (char *[]){ argv[2], "--help", NULL });
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		puts("stackfuse " STACKFUSE_VERSION);
		return EXIT_SUCCESS;
	}
	return run(argc - 1, argv + 1);
}
