/*
 * Answers GET requests on a thread of its own, with libmicrohttpd, which is loaded only now. It
 * holds few connections, and a new one ends the oldest, so slow clients cannot keep others out.
 */
#pragma once

#include "base/error.h"

struct http_server;

struct http_address {
	char host[256]; /* empty for every interface */
	char port[8];
};

struct http_reply {
	unsigned status;
	const char *content_type;
};

/* Writes the body to `out`. It is called for one request at a time. */
typedef struct http_reply http_handler(void *context, const char *path, FILE *out);

/* Reads `HOST:PORT`, `[IPV6]:PORT`, `:PORT`, or `PORT` for loopback. */
bool http_address_parse(const char *text, struct http_address *address);

/* Takes the address, which may need a privilege, and answers nobody yet. */
int http_server_new(const char *address, struct http_server **server, struct error *error);
int http_server_start(struct http_server *server, http_handler *handler, void *context,
		      struct error *error);
void http_server_free(struct http_server *server);

/* As a URL has it, with the port that the kernel chose for port 0. */
const char *http_server_address(const struct http_server *server);
