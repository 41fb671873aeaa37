#include "agent/push_link.h"

#include "agent/http_client.h"
#include "agent/secret.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
	CERTIFICATE_REACH = 1 << 20 /* within which a file's first must start */
};

struct push_link {
	enum push_protocol protocol;
	const char *token_file;
	char *url;
	struct http_client *client;
	char secret[SECRET_SIZE];
};

static const struct {
	const char *path, *content_type, *content_encoding;
} protocols[PUSH_PROTOCOLS] = {
	[PUSH_PYROSCOPE] = { "/push.v1.PusherService/Push", "application/proto", NULL },
	[PUSH_OTLP] = { "/v1development/profiles", "application/x-protobuf", "gzip" },
};

/* A URL names the server, perhaps under a prefix, or is the endpoint's whole address. */
static char *endpoint(const char *base, const char *path)
{
	size_t length = strlen(base), path_length = strlen(path);
	char *url;

	while (base[length - 1] == '/')
		length--;
	if (length > path_length && memcmp(base + length - path_length, path, path_length) == 0)
		path = "";
	return asprintf(&url, "%.*s%s", (int)length, base, path) < 0 ? NULL : url;
}

static int read_first_secret(struct push_link *link, const struct push_server *server,
			     struct error *error)
{
	const char *variable = push_token_variable(link->protocol), *value = getenv(variable);
	const char *name = push_protocol_name(link->protocol);

	if (link->token_file)
		return secret_from_file(link->token_file, link->secret, error);
	if (value && *value)
		return secret_from_variable(variable, link->secret, error);
	if (server->user)
		return error_set(error, -EINVAL,
				 "--%s-user needs a password, from --%s-token-file or %s.", name,
				 name, variable);
	return 0;
}

/* libcurl reads it only for a push, and does not say what is wrong with it. */
static int check_certificates(const char *path, struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	AUTO_FREE char *start = malloc(CERTIFICATE_REACH);
	static const char mark[] = "CERTIFICATE-----";
	struct stat status;
	ssize_t size = 0;

	if (!start)
		return error_no_memory(error);
	if (fd < 0 || fstat(fd, &status) < 0 ||
	    (S_ISREG(status.st_mode) && (size = read(fd, start, CERTIFICATE_REACH)) < 0))
		return error_system(error, -errno, "cannot read the certificates in %s", path);
	if (memmem(start, size, mark, strlen(mark)))
		return 0;
	return error_set(error, -EINVAL,
			 "%s is not a regular file of PEM certificates.\n"
			 "`openssl x509 -inform der` converts a binary one.",
			 path);
}

static int open_link(struct push_link *link, const struct fleet_options *options,
		     struct error *error)
{
	const struct push_server *server = &options->servers[link->protocol];
	const struct http_target target = {
		.url = link->url = endpoint(server->url, protocols[link->protocol].path),
		.content_type = protocols[link->protocol].content_type,
		.content_encoding = protocols[link->protocol].content_encoding,
		.user = server->user,
		.tenant = server->tenant,
		.ca_file = server->ca_file,
		.timeout_ns = options->timeout_ns,
	};

	if (!link->url)
		return error_no_memory(error);
	if (server->ca_file && check_certificates(server->ca_file, error) < 0)
		return -EINVAL;
	link->token_file = server->token_file;
	return read_first_secret(link, server, error)
		       ?: http_client_new(&target, &link->client, error);
}

int push_link_new(const struct fleet_options *options, enum push_protocol protocol,
		  struct push_link **made, struct error *error)
{
	struct push_link *link = calloc(1, sizeof(*link));
	int result;

	if (!link)
		return error_no_memory(error);
	link->protocol = protocol;
	result = open_link(link, options, error);
	if (result)
		push_link_free(link);
	else
		*made = link;
	return result;
}

void push_link_free(struct push_link *link)
{
	if (!link)
		return;
	http_client_free(link->client);
	free(link->url);
	explicit_bzero(link->secret, sizeof(link->secret));
	free(link);
}

static bool says(const struct http_answer *answer, const char *words)
{
	return memmem(answer->body, answer->size, words, strlen(words));
}

static enum push_verdict judge(const struct push_link *link, const struct http_answer *answer)
{
	long status = answer->status;

	if (!status)
		return answer->sent ? VERDICT_UNKNOWN : VERDICT_RETRY;
	/* A proxy's sign-in page, or a web application, may answer anything with 200. */
	if (status < 300)
		return answer->is_page ? VERDICT_RETRY : VERDICT_TAKEN;
	/* Pyroscope gives its limits on one profile as a 400, or over OTLP as a 500. */
	if (status == 413 || says(answer, "exceeds the size limit") ||
	    says(answer, "exceeds the samples count limit"))
		return VERDICT_TOO_LARGE;
	/* This one is a 429, and waiting for it would hold up every series that has a place. */
	if (says(answer, "active series limit"))
		return VERDICT_REJECTED;
	if (status == 400 || status == 409 || status == 422)
		return VERDICT_REJECTED;
	/* That includes a wrong address or token, which someone can mend. */
	if (status < 500 || (status >= 502 && status <= 504))
		return VERDICT_RETRY;
	/* Pyroscope may give its rate limit as a 500 over OTLP, and catching up can meet it. */
	if (says(answer, "push rate limit ("))
		return VERDICT_RETRY;
	/* OTLP forbids another try. */
	return link->protocol == PUSH_OTLP ? VERDICT_REJECTED : VERDICT_FAULT;
}

/* Servers and proxies quote the headers that they refuse. */
static bool may_quote(const struct push_link *link, const struct http_answer *answer)
{
	char start[9];

	if (!*link->secret)
		return true;
	snprintf(start, sizeof(start), "%.8s", link->secret);
	return answer->status != 401 && answer->status != 403 && !says(answer, start) &&
	       !says(answer, "Basic") && !says(answer, "Bearer");
}

static void explain(const struct push_link *link, struct http_answer *answer,
		    struct push_outcome *outcome)
{
	const char *words = may_quote(link, answer) ? answer->body : "";

	for (size_t i = 0; i < answer->size; i++)
		if ((unsigned char)answer->body[i] < ' ')
			answer->body[i] = ' ';
	if (answer->status / 100 == 2 && answer->is_page)
		words = "but with a web page: check the address, and any proxy's sign-in";
	if (answer->status / 100 == 3)
		words = "a redirect, which is never followed: give the final address";
	if (answer->status)
		snprintf(outcome->reason, sizeof(outcome->reason), "HTTP %ld%s%.200s",
			 answer->status, *words ? ", " : "", words);
	else
		snprintf(outcome->reason, sizeof(outcome->reason), "%.300s", answer->body);
}

void push_link_send(struct push_link *link, const struct push_body *body,
		    void (*on_sending)(void *context), void *context, struct push_outcome *outcome)
{
	const struct http_request request = { body->bytes, body->size, link->secret, on_sending,
					      context };
	struct http_answer answer;
	struct error error;
	char why[256];

	*outcome = (struct push_outcome){ .verdict = VERDICT_RETRY };
	/* Tokens are rotated under a running agent. */
	if (link->token_file && secret_from_file(link->token_file, link->secret, &error) < 0) {
		memcpy(outcome->reason, error.message, sizeof(error.message));
		return;
	}
	http_post(link->client, &request, &answer);
	outcome->verdict = judge(link, &answer);
	outcome->retry_after_ns = answer.retry_after_ns;
	if (outcome->verdict == VERDICT_TAKEN && link->protocol == PUSH_OTLP &&
	    push_otlp_rejected(answer.body, answer.size, why, sizeof(why))) {
		outcome->verdict = VERDICT_REJECTED;
		answer.size = stpcpy(answer.body, why) - answer.body;
	}
	explain(link, &answer, outcome);
}
