#include "agent/http_client.h"

#include "base/clock.h"

#include <curl/curl.h>
#include <dlfcn.h>

#define LOAD(client, name) ((client)->name = dlsym((client)->library, "curl_" #name))
#define SET(client, option, value) (client)->easy_setopt((client)->handle, CURLOPT_##option, value)

enum {
	CONNECT_TIMEOUT_MS = 10000,
	LONGEST_RETRY_AFTER_S = 900,
};

struct http_client {
	void *library;
	__typeof__(curl_easy_init) *easy_init;
	__typeof__(curl_easy_cleanup) *easy_cleanup;
	__typeof__(curl_easy_setopt) *easy_setopt;
	__typeof__(curl_easy_getinfo) *easy_getinfo;
	__typeof__(curl_easy_perform) *easy_perform;
	__typeof__(curl_easy_strerror) *easy_strerror;
	__typeof__(curl_slist_append) *slist_append;
	__typeof__(curl_slist_free_all) *slist_free_all;
	__typeof__(curl_url) *url;
	__typeof__(curl_url_set) *url_set;
	__typeof__(curl_url_cleanup) *url_cleanup;
	CURL *handle;
	struct http_target target;
	char reason[CURL_ERROR_SIZE];

	const struct http_request *request;
	size_t given; /* of its body */
};

static size_t give_body(char *buffer, size_t size, size_t count, void *context)
{
	struct http_client *client = context;
	const struct http_request *request = client->request;

	size = MIN(size * count, request->size - client->given);
	if (!size)
		return 0;
	if (!client->given && request->on_sending)
		request->on_sending(request->context);
	memcpy(buffer, (const char *)request->body + client->given, size);
	client->given += size;
	return size;
}

/* libcurl would send the body again if a reused connection closed, and it might count twice. */
static int refuse_rewind(void *context, curl_off_t offset, int origin)
{
	(void)context;
	(void)offset;
	(void)origin;
	return CURL_SEEKFUNC_FAIL;
}

/* Taking less than is offered ends the transfer, so an endless answer costs nothing. */
static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
	struct http_answer *answer = context;

	size = MIN(size * count, sizeof(answer->body) - 1 - answer->size);
	memcpy(answer->body + answer->size, bytes, size);
	answer->size += size;
	return size;
}

static bool load(struct http_client *client)
{
	client->library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_NODELETE)
				  ?: dlopen("libcurl-gnutls.so.4", RTLD_LAZY | RTLD_NODELETE);
	return client->library && LOAD(client, easy_init) && LOAD(client, easy_cleanup) &&
	       LOAD(client, easy_setopt) && LOAD(client, easy_getinfo) &&
	       LOAD(client, easy_perform) && LOAD(client, easy_strerror) &&
	       LOAD(client, slist_append) && LOAD(client, slist_free_all) && LOAD(client, url) &&
	       LOAD(client, url_set) && LOAD(client, url_cleanup);
}

static bool is_url(const struct http_client *client, const char *text)
{
	CURLU *url = client->url();
	bool valid = url && client->url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;

	client->url_cleanup(url);
	return valid;
}

static CURLcode configure(struct http_client *client)
{
	const struct http_target *target = &client->target;
	long timeout_ms = MAX(target->timeout_ns / NS_PER_MS, 1);

	if (target->ca_file)
		SET(client, CAPATH, NULL); /* so that no other authority is trusted */
	SET(client, TCP_KEEPALIVE, 1L);
	return SET(client, URL, target->url) || SET(client, POST, 1L) ||
	       SET(client, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
	       SET(client, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
	       (target->ca_file && SET(client, CAINFO, target->ca_file)) ||
	       SET(client, USERAGENT, "stackfuse/" STACKFUSE_VERSION) ||
	       SET(client, NOSIGNAL, 1L) || SET(client, TIMEOUT_MS, timeout_ms) ||
	       SET(client, CONNECTTIMEOUT_MS, MIN(timeout_ms, CONNECT_TIMEOUT_MS)) ||
	       SET(client, ERRORBUFFER, client->reason) || SET(client, READFUNCTION, give_body) ||
	       SET(client, READDATA, client) || SET(client, SEEKFUNCTION, refuse_rewind) ||
	       SET(client, WRITEFUNCTION, take_body) || SET(client, USERNAME, target->user);
}

int http_client_new(const struct http_target *target, struct http_client **made,
		    struct error *error)
{
	struct http_client *client = calloc(1, sizeof(*client));
	int result = 0;

	if (!client)
		return error_no_memory(error);
	client->target = *target;
	if (!load(client))
		result = error_set(error, -ENOENT,
				   "pushing profiles needs libcurl, which cannot be loaded: %s.\n"
				   "Install it: on Debian and Ubuntu, the package libcurl4.",
				   dlerror());
	else if (!is_url(client, target->url))
		result = error_set(error, -EINVAL, "%s has no valid host and port.", target->url);
	else if (!(client->handle = client->easy_init()) || configure(client))
		result = error_set(error, -ENOTSUP, "this libcurl cannot post to %s.", target->url);
	if (result)
		http_client_free(client);
	else
		*made = client;
	return result;
}

void http_client_free(struct http_client *client)
{
	if (!client)
		return;
	if (client->handle)
		client->easy_cleanup(client->handle);
	if (client->library)
		dlclose(client->library);
	free(client);
}

/* Does nothing without a value. False if memory runs out. */
static bool add_header(struct http_client *client, struct curl_slist **headers, const char *start,
		       const char *value)
{
	struct curl_slist *longer;
	char *line;

	if (!value)
		return true;
	if (asprintf(&line, "%s%s", start, value) < 0)
		return false;
	longer = client->slist_append(*headers, line);
	free(line);
	*headers = longer ?: *headers;
	return longer;
}

static CURLcode perform(struct http_client *client, struct curl_slist **headers,
			struct http_answer *answer)
{
	const struct http_target *target = &client->target;
	const char *secret = *client->request->secret ? client->request->secret : NULL;

	if (!add_header(client, headers, "Content-Type: ", target->content_type) ||
	    !add_header(client, headers, "Content-Encoding: ",
			client->request->size ? target->content_encoding : NULL) ||
	    !add_header(client, headers, "X-Scope-OrgID: ", target->tenant) ||
	    !add_header(client, headers, "Authorization: Bearer ", target->user ? NULL : secret) ||
	    !add_header(client, headers, "Expect:", "") ||
	    (target->user && SET(client, PASSWORD, secret)))
		return CURLE_OUT_OF_MEMORY;
	SET(client, HTTPHEADER, *headers);
	SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)client->request->size);
	SET(client, WRITEDATA, answer);
	return client->easy_perform(client->handle);
}

void http_post(struct http_client *client, const struct http_request *request,
	       struct http_answer *answer)
{
	struct curl_slist *headers = NULL;
	curl_off_t retry_after_s = 0;
	const char *type = NULL;
	CURLcode result;

	*answer = (struct http_answer){ 0 };
	client->request = request;
	client->given = 0;
	client->reason[0] = '\0';
	result = perform(client, &headers, answer);
	client->slist_free_all(headers);
	answer->sent = request->size && client->given == request->size;
	/* A status stands, whatever became of the rest of the answer. */
	if (result != CURLE_OUT_OF_MEMORY) {
		client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &answer->status);
		client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after_s);
		client->easy_getinfo(client->handle, CURLINFO_CONTENT_TYPE, &type);
	}
	answer->is_page = answer->size && type && strcasestr(type, "text/html");
	answer->retry_after_ns = MIN(MAX(retry_after_s, 0), LONGEST_RETRY_AFTER_S) * NS_PER_SECOND;
	if (answer->status >= 200)
		return;
	answer->status = 0;
	snprintf(answer->body, sizeof(answer->body), "%s",
		 result == CURLE_SEND_FAIL_REWIND ? "the connection closed without an answer"
		 : *client->reason		  ? client->reason
						  : client->easy_strerror(result));
}
