/* `stackfuse env`: the variables that load the shims, for jobs started elsewhere. */
#include "cli/cli.h"
#include "cli/installation.h"
#include "cli/record_options.h"

static void print_help(void)
{
	puts("Usage: stackfuse env [--plain]\n\n"
	     "Prints the variables that load the GPU shim into a job that `record` does not "
	     "start.\n"
	     "The shim leaves CUPTI alone until a recording attaches, so they can stay set.\n\n"
	     "  --plain    NAME=VALUE with no `export` and no quoting, as in an environment "
	     "file\n\n"
	     "Examples:\n"
	     "  eval \"$(stackfuse env)\"; python train.py &\n"
	     "  stackfuse env --plain > shim.env    for systemd or `docker run --env-file`");
}

int cli_env(int argc, char **argv)
{
	static const struct option options[] = { { "plain", no_argument, NULL, 'P' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	AUTO_FREE char *quoted = NULL;
	char path[PATH_MAX];
	bool plain = false;

	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (option == 'h') {
			print_help();
			return EXIT_SUCCESS;
		}
		if (option != 'P')
			return cli_option_error("env", option, argv);
		plain = true;
	}
	if (optind < argc)
		return cli_usage_error("env", "unexpected argument \"%s\".", argv[optind]);
	if (!installation_find_shim(path)) {
		cli_say("%s is neither beside this program nor in ../lib/stackfuse.\n"
			"Build stackfuse where the CUDA toolkit's headers are installed.",
			path);
		return EXIT_FAILURE;
	}
	quoted = record_quote("", (char *[]){ path, NULL });
	for (const char *const *name = installation_shim_variables; quoted && *name; name++)
		printf("%s%s=%s\n", plain ? "" : "export ", *name, plain ? path : quoted);
	return quoted && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
