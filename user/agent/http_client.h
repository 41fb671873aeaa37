/*
 * Posts to one URL, with libcurl, which is loaded only now: it brings some thirty libraries. It
 * verifies certificates, follows no redirect, and never repeats a request by itself.
 */
#pragma once

#include "base/error.h"

struct http_client;

/* Its texts must outlive the client. */
struct http_target {
	const char *url;
	const char *content_type, *content_encoding; /* the second may be NULL */
	const char *user, *tenant, *ca_file;	     /* or NULL */
	uint64_t timeout_ns;
};

struct http_request {
	const void *body;
	size_t size;
	const char *secret; /* a bearer token, or the user's password; may be empty */
	void (*on_sending)(void *context); /* once connected, before the body leaves; or NULL */
	void *context;
};

struct http_answer {
	long status;  /* 0 if there was no answer */
	bool sent;    /* the whole body left, so the server may have acted on it */
	bool is_page; /* the body is HTML */
	uint64_t retry_after_ns;
	char body[4096]; /* its beginning, and a NUL; with no answer, the reason */
	size_t size;
};

/* Call before any thread starts. */
int http_client_new(const struct http_target *target, struct http_client **client,
		    struct error *error);
void http_client_free(struct http_client *client);

void http_post(struct http_client *client, const struct http_request *request,
	       struct http_answer *answer);
