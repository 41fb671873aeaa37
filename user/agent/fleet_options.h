/* Where an agent pushes its profiles and serves its metrics. See docs/fleet.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum push_protocol {
	PUSH_PYROSCOPE,
	PUSH_OTLP,
	PUSH_PROTOCOLS
};

/* Each is NULL unless it was given. None is secret. */
struct push_server {
	const char *url;
	const char *token_file, *user, *tenant, *ca_file;
};

struct fleet_options {
	struct push_server servers[PUSH_PROTOCOLS];
	const char *listen; /* or NULL */
	uint64_t interval_ns, catch_up_ns, timeout_ns;
	size_t most_series;
};

static inline const char *push_protocol_name(enum push_protocol protocol)
{
	return protocol == PUSH_OTLP ? "otlp" : "pyroscope";
}

static inline const char *push_token_variable(enum push_protocol protocol)
{
	return protocol == PUSH_OTLP ? "STACKFUSE_OTLP_TOKEN" : "STACKFUSE_PYROSCOPE_TOKEN";
}
