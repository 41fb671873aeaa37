#include "agent/http_server.h"

#include "base/text.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#define LOAD(server, name) ((server)->name = dlsym((server)->library, "MHD_" #name))

enum {
	CONNECTION_LIMIT = 16,
	IDLE_LIMIT_S = 10,
	REQUEST_BYTES = 16384,
};

struct http_server {
	void *library;
	__typeof__(MHD_start_daemon) *start_daemon;
	__typeof__(MHD_stop_daemon) *stop_daemon;
	__typeof__(MHD_get_connection_info) *get_connection_info;
	__typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
	__typeof__(MHD_add_response_header) *add_response_header;
	__typeof__(MHD_queue_response) *queue_response;
	__typeof__(MHD_destroy_response) *destroy_response;

	int socket; /* until the daemon owns it */
	char address[NI_MAXHOST + NI_MAXSERV + 4];
	struct MHD_Daemon *daemon;
	http_handler *handler;
	void *context;
	struct MHD_Connection *connections[CONNECTION_LIMIT]; /* the oldest first */
	size_t connection_count;
};

bool http_address_parse(const char *text, struct http_address *address)
{
	const char *colon = strrchr(text, ':'), *host = colon ? text : "127.0.0.1";
	size_t length = colon ? (size_t)(colon - text) : strlen(host);
	uint64_t port;

	if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
		host++;
		length -= 2;
	} else if (strcspn(host, ":/[] ") < length) {
		return false;
	}
	if (length >= sizeof(address->host) ||
	    !text_to_number(colon ? colon + 1 : text, 0, UINT16_MAX, &port))
		return false;
	snprintf(address->host, sizeof(address->host), "%.*s", (int)length, host);
	snprintf(address->port, sizeof(address->port), "%u", (uint16_t)port);
	return true;
}

static int listen_at(const struct addrinfo *place)
{
	AUTO_CLOSE int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (place->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	return bind(fd, place->ai_addr, place->ai_addrlen) || listen(fd, SOMAXCONN) ? -errno
										    : take_fd(&fd);
}

static int open_socket(const char *text, struct error *error)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct http_address address;
	int fd = -EAFNOSUPPORT;

	if (!http_address_parse(text, &address))
		return error_set(error, -EINVAL, "\"%s\" is not an address.", text);
	/* IPv6's wildcard takes IPv4 too, on a machine that has IPv6. */
	for (int try = 0; try < 2 && fd == -EAFNOSUPPORT; try++) {
		const char *host = *address.host ? address.host : try ? "0.0.0.0" : "::";
		struct addrinfo *places;
		int result = getaddrinfo(host, address.port, &hints, &places);

		if (result)
			return error_set(error, -EINVAL, "cannot listen on %s: %s.", text,
					 gai_strerror(result));
		for (const struct addrinfo *place = places; place && fd < 0 && fd != -EADDRINUSE;
		     place = place->ai_next)
			fd = listen_at(place);
		freeaddrinfo(places);
	}
	return fd < 0 ? error_system(error, fd, "cannot listen on %s", text) : fd;
}

static void name_socket(struct http_server *server)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	struct sockaddr_storage place;
	socklen_t size = sizeof(place);

	if (getsockname(server->socket, (struct sockaddr *)&place, &size) == 0)
		getnameinfo((struct sockaddr *)&place, size, host, sizeof(host), port, sizeof(port),
			    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(server->address, sizeof(server->address), strchr(host, ':') ? "[%s]:%s" : "%s:%s",
		 host, port);
}

static int load(struct http_server *server, struct error *error)
{
	server->library = dlopen("libmicrohttpd.so.12", RTLD_LAZY | RTLD_NODELETE);
	if (server->library && LOAD(server, start_daemon) && LOAD(server, stop_daemon) &&
	    LOAD(server, get_connection_info) && LOAD(server, create_response_from_buffer) &&
	    LOAD(server, add_response_header) && LOAD(server, queue_response) &&
	    LOAD(server, destroy_response))
		return 0;
	return error_set(error, -ENOENT,
			 "--listen needs libmicrohttpd, which cannot be loaded: %s.\n"
			 "Install it: on Debian and Ubuntu, the package libmicrohttpd12.",
			 dlerror());
}

int http_server_new(const char *address, struct http_server **made, struct error *error)
{
	struct http_server *server = calloc(1, sizeof(*server));
	int result;

	if (!server)
		return error_no_memory(error);
	result = server->socket = load(server, error) ?: open_socket(address, error);
	if (result < 0) {
		http_server_free(server);
		return result;
	}
	name_socket(server);
	*made = server;
	return 0;
}

static void forget(struct http_server *server, const struct MHD_Connection *connection)
{
	size_t kept = 0;

	for (size_t i = 0; i < server->connection_count; i++)
		if (server->connections[i] != connection)
			server->connections[kept++] = server->connections[i];
	server->connection_count = kept;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct http_server *server = context;

	(void)state;
	forget(server, connection);
	if (code != MHD_CONNECTION_NOTIFY_STARTED)
		return;
	if (server->connection_count == CONNECTION_LIMIT) {
		struct MHD_Connection *oldest = server->connections[0];

		shutdown(server->get_connection_info(oldest, MHD_CONNECTION_INFO_CONNECTION_FD)
				 ->connect_fd,
			 SHUT_RDWR);
		forget(server, oldest);
	}
	server->connections[server->connection_count++] = connection;
}

static struct MHD_Response *respond(struct http_server *server, const char *path,
				    const char *method, unsigned *status)
{
	struct http_reply reply = { MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain" };
	struct MHD_Response *response;
	AUTO_FREE char *body = NULL;
	size_t size;
	AUTO_FCLOSE FILE *out = open_memstream(&body, &size);

	if (!out)
		return NULL;
	if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
		reply = server->handler(server->context, path, out);
	if (fflush(out) || ferror(out) ||
	    !(response = server->create_response_from_buffer(size, body, MHD_RESPMEM_MUST_COPY)))
		return NULL;
	server->add_response_header(response, "Content-Type", reply.content_type);
	server->add_response_header(response, "Allow", "GET, HEAD");
	server->add_response_header(response, "Connection", "close");
	server->add_response_header(response, "X-Content-Type-Options", "nosniff");
	*status = reply.status;
	return response;
}

/* It answers as soon as the headers are in, so a request's body is never read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *upload, size_t *upload_size, void **state)
{
	struct http_server *server = context;
	unsigned status = 0;
	struct MHD_Response *response = respond(server, path, method, &status);
	enum MHD_Result result;

	(void)version;
	(void)upload;
	(void)upload_size;
	(void)state;
	if (!response)
		return MHD_NO;
	result = server->queue_response(connection, status, response);
	server->destroy_response(response);
	return result;
}

int http_server_start(struct http_server *server, http_handler *handler, void *context,
		      struct error *error)
{
	server->handler = handler;
	server->context = context;
	/* The library's own limit leaves room for the connections that are being ended. */
	server->daemon = server->start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, server,
		MHD_OPTION_LISTEN_SOCKET, server->socket, MHD_OPTION_CONNECTION_LIMIT,
		2 * CONNECTION_LIMIT, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_LIMIT_S,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);
	server->socket = -1;
	return server->daemon ? 0 : error_set(error, -EIO, "cannot serve on %s.", server->address);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	if (server->daemon)
		server->stop_daemon(server->daemon);
	cleanup_close(&server->socket);
	if (server->library)
		dlclose(server->library);
	free(server);
}

const char *http_server_address(const struct http_server *server)
{
	return server->address;
}
