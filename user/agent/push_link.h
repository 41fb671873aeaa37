/* One server: its address and credentials, and what its answers mean. */
#pragma once

#include "agent/fleet_options.h"
#include "formats/push.h"

struct push_link;

enum push_verdict {
	VERDICT_TAKEN,
	VERDICT_RETRY,	   /* it was not stored, and may be later */
	VERDICT_FAULT,	   /* the same, but the request itself may be what the server fails on */
	VERDICT_TOO_LARGE, /* smaller parts may be taken */
	VERDICT_REJECTED,  /* it never will be */
	VERDICT_UNKNOWN,   /* it was sent, and no answer came */
};

struct push_outcome {
	enum push_verdict verdict;
	uint64_t retry_after_ns;
	char reason[1024]; /* holds no secret */
};

/* Loads libcurl and checks the files that the options name. Call before any thread starts. */
int push_link_new(const struct fleet_options *options, enum push_protocol protocol,
		  struct push_link **link, struct error *error);
void push_link_free(struct push_link *link);

/* `on_sending` is called once connected, just before the body leaves. */
void push_link_send(struct push_link *link, const struct push_body *body,
		    void (*on_sending)(void *context), void *context, struct push_outcome *outcome);
