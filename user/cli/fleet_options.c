#include "cli/fleet_options.h"

#include "agent/http_server.h"
#include "agent/secret.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/record_options.h"

enum server_option {
	SERVER_URL,
	SERVER_TOKEN_FILE,
	SERVER_USER,
	SERVER_TENANT,
	SERVER_CA,
	SERVER_OPTIONS
};

enum {
	OPTION_PYROSCOPE = 0xf00,
	OPTION_OTLP = OPTION_PYROSCOPE + SERVER_OPTIONS,
	OPTION_INTERVAL = OPTION_OTLP + SERVER_OPTIONS,
	OPTION_CATCH_UP,
	OPTION_PUSH_TIMEOUT,
	OPTION_MAX_SERIES,
	OPTION_LISTEN,
};

/* In the order of their values. */
const struct option fleet_long_options[FLEET_OPTION_COUNT] = {
	{ "pyroscope", required_argument, NULL, OPTION_PYROSCOPE + SERVER_URL },
	{ "pyroscope-token-file", required_argument, NULL, OPTION_PYROSCOPE + SERVER_TOKEN_FILE },
	{ "pyroscope-user", required_argument, NULL, OPTION_PYROSCOPE + SERVER_USER },
	{ "pyroscope-tenant", required_argument, NULL, OPTION_PYROSCOPE + SERVER_TENANT },
	{ "pyroscope-ca", required_argument, NULL, OPTION_PYROSCOPE + SERVER_CA },
	{ "otlp", required_argument, NULL, OPTION_OTLP + SERVER_URL },
	{ "otlp-token-file", required_argument, NULL, OPTION_OTLP + SERVER_TOKEN_FILE },
	{ "otlp-user", required_argument, NULL, OPTION_OTLP + SERVER_USER },
	{ "otlp-tenant", required_argument, NULL, OPTION_OTLP + SERVER_TENANT },
	{ "otlp-ca", required_argument, NULL, OPTION_OTLP + SERVER_CA },
	{ "interval", required_argument, NULL, OPTION_INTERVAL },
	{ "catch-up", required_argument, NULL, OPTION_CATCH_UP },
	{ "push-timeout", required_argument, NULL, OPTION_PUSH_TIMEOUT },
	{ "max-series", required_argument, NULL, OPTION_MAX_SERIES },
	{ "listen", required_argument, NULL, OPTION_LISTEN },
};

struct fleet_options fleet_options_default(void)
{
	return (struct fleet_options){ .interval_ns = 15 * NS_PER_SECOND,
				       .catch_up_ns = 3600 * NS_PER_SECOND,
				       .timeout_ns = 30 * NS_PER_SECOND,
				       .most_series = 200 };
}

void fleet_options_print_help(void)
{
	puts("Fleets (SERVER is pyroscope or otlp):\n"
	     "  --pyroscope URL         push profiles to Pyroscope\n"
	     "  --otlp URL              push them as OTLP over HTTP\n"
	     "  --SERVER-token-file F   a bearer token (or STACKFUSE_PYROSCOPE_TOKEN and\n"
	     "                          STACKFUSE_OTLP_TOKEN)\n"
	     "  --SERVER-user NAME      send the token as this user's password instead\n"
	     "  --SERVER-tenant ID      the header X-Scope-OrgID\n"
	     "  --SERVER-ca FILE        trust these certificates, and not the system's\n"
	     "  --interval TIME         between pushes (15s)\n"
	     "  --catch-up TIME         after an outage, push history up to this old (1h)\n"
	     "  --push-timeout TIME     the longest wait for a server's answer (30s)\n"
	     "  --max-series N          sets of labels in use at once (200)\n"
	     "  --listen ADDRESS        serve /metrics and /healthz on HOST:PORT or :PORT\n");
}

bool fleet_options_has(int option)
{
	return option >= OPTION_PYROSCOPE && option < OPTION_PYROSCOPE + FLEET_OPTION_COUNT;
}

/* Returns what follows the scheme, or NULL. */
static const char *url_host(const char *url)
{
	return strncasecmp(url, "http://", 7) == 0    ? url + 7
	       : strncasecmp(url, "https://", 8) == 0 ? url + 8
						      : NULL;
}

/* These messages never quote the URL, which may hold a password. */
static int check_url(const char *flag, const char *url, struct error *error)
{
	const char *host = url_host(url);

	if (strpbrk(url, "@?#"))
		return error_set(error, -EINVAL,
				 "%s takes no password, query or fragment: anyone can read a "
				 "command line.\nUse %s-user and %s-token-file.",
				 flag, flag, flag);
	if (!host || strchr(":/", *host) || !secret_fits_header(url) || strchr(url, ' '))
		return error_set(error, -EINVAL,
				 "%s takes a URL such as http://HOST:PORT or https://HOST.", flag);
	return 0;
}

static int apply_server(struct push_server *server, enum server_option option, const char *flag,
			const char *value, struct error *error)
{
	const char **const fields[SERVER_OPTIONS] = { &server->url, &server->token_file,
						      &server->user, &server->tenant,
						      &server->ca_file };

	*fields[option] = value;
	if (option == SERVER_URL)
		return check_url(flag, value, error);
	if (option == SERVER_TOKEN_FILE || option == SERVER_CA)
		return *value ? 0 : record_wrong_value(error, flag, value, "a file");
	if (!value[strspn(value, " ")] || !secret_fits_header(value) ||
	    (option == SERVER_USER && strchr(value, ':')))
		return error_set(error, -EINVAL, "%s takes one line of printable ASCII%s.", flag,
				 option == SERVER_USER ? ", with no colon or password" : "");
	return 0;
}

static bool parse_duration(const char *text, uint64_t least_ms, uint64_t most_s, uint64_t *time_ns)
{
	return duration_parse(text, time_ns) && *time_ns >= least_ms * NS_PER_MS &&
	       *time_ns / NS_PER_SECOND <= most_s;
}

int fleet_options_apply(struct fleet_options *options, int option, const char *value,
			struct error *error)
{
	int index = option - OPTION_PYROSCOPE;
	const char *wanted = NULL;
	struct http_address address;
	char flag[32];

	snprintf(flag, sizeof(flag), "--%s", fleet_long_options[index].name);
	switch (option) {
	case OPTION_INTERVAL:
		if (!parse_duration(value, 100, 1800, &options->interval_ns))
			wanted = "a duration from 100ms to 30m";
		break;
	case OPTION_CATCH_UP:
		if (!parse_duration(value, 1000, UINT64_MAX, &options->catch_up_ns))
			wanted = "a duration of 1s or more";
		break;
	case OPTION_PUSH_TIMEOUT:
		if (!parse_duration(value, 100, 600, &options->timeout_ns))
			wanted = "a duration from 100ms to 10m";
		break;
	case OPTION_MAX_SERIES:
		if (!text_to_number(value, 1, 5000, &options->most_series))
			wanted = "a number from 1 to 5000";
		break;
	case OPTION_LISTEN:
		options->listen = value;
		if (!http_address_parse(value, &address))
			wanted = "an address such as 127.0.0.1:9464, [::1]:9464 or :9464";
		break;
	default:
		return apply_server(&options->servers[index / SERVER_OPTIONS],
				    index % SERVER_OPTIONS, flag, value, error);
	}
	return wanted ? record_wrong_value(error, flag, value, wanted) : 0;
}

static bool is_loopback(const char *host)
{
	return (starts_with(host, "127.") && strchr(":/", host[strspn(host, "0123456789.")])) ||
	       (starts_with(host, "localhost") && strchr(":/", host[strlen("localhost")])) ||
	       starts_with(host, "[::1]");
}

int fleet_options_check(const struct fleet_options *options, struct error *error)
{
	if (options->catch_up_ns < 2 * options->interval_ns)
		return error_set(error, -EINVAL, "--catch-up must be at least twice --interval.");
	for (int protocol = 0; protocol < PUSH_PROTOCOLS; protocol++) {
		const struct push_server *server = &options->servers[protocol];
		const char *name = push_protocol_name(protocol);
		const char *token = server->token_file ?: getenv(push_token_variable(protocol));

		if (!server->url &&
		    (server->token_file || server->user || server->tenant || server->ca_file))
			return error_set(error, -EINVAL, "the options --%s-* need --%s URL.", name,
					 name);
		if (!server->url || strncasecmp(server->url, "https:", 6) == 0)
			continue;
		if (server->ca_file)
			return error_set(error, -EINVAL, "--%s-ca needs an https:// URL.", name);
		if (token && *token && !is_loopback(url_host(server->url)))
			cli_say("%s: the token will be sent unencrypted. Use an https:// URL.",
				name);
	}
	return 0;
}
