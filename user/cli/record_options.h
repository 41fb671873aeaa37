/* The command line of `record`. */
#pragma once

#include "cli/outputs.h"
#include "cli/target.h"

#define RECORD_GPU_STACKS_ALL UINT64_MAX

struct record_options {
	char **arguments; /* all of them, from "record" on */
	char **command;	  /* or NULL */
	struct target target;

	uint32_t rate_hz; /* 0 for the default */
	uint64_t duration_ns, delay_ns;
	uint64_t buffer_size;
	ARRAY(char *) labels;
	const char *user;
	bool wait, no_dwarf, no_gpu;
	uint64_t gpu_stacks; /* a second; 0 for the default */
	bool kill, self, stats, verbose;
	struct outputs *outputs;
};

/* Returns -1 to go on, or else the exit status. Either way, clear `options` afterwards. */
int record_options_parse(int argc, char **argv, struct record_options *options);
void record_options_clear(struct record_options *options);

/* For the subcommands that share some of these options. */
const struct option *record_options_find(const char *name);
int record_options_apply(struct record_options *options, int option, char *value,
			 struct error *error);
const char *record_options_conflict(const struct record_options *options);
int record_wrong_value(struct error *error, const char *option, const char *value,
		       const char *wanted);

/* With another target, a command only sets the duration. */
static inline bool record_targets_command(const struct record_options *options)
{
	return !target_is_given(&options->target);
}

/* The target in words, for the caller to free. */
char *record_describe_target(const struct record_options *options);

/* `words` as a shell would need them, after `prefix`, for the caller to free. */
char *record_quote(const char *prefix, char *const *words);
