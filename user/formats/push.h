/* The bodies of the requests that send a profile to Pyroscope or over OTLP. See docs/fleet.md. */
#pragma once

#include "profile/metric.h"

enum {
	PUSH_DEPTH_LIMIT = 1000, /* Pyroscope's, past which it would cut a stack without a mark */
	PUSH_LABEL_LIMIT = 26,	 /* it takes 30, and adds some of its own */
	PUSH_ID_SIZE = 16,
};

/* Events with one stack. The weight of `event` is their sum. */
struct push_stack {
	struct metric_event event;
	uint32_t root; /* a frame that names the process */
	uint32_t count;
};

/* One metric of one series. */
struct push_part {
	const struct profile *profile;
	enum metric metric; /* CPU, GPU or wait */
	const struct push_stack *stacks;
	size_t stack_count;
	struct profile_label labels[PUSH_LABEL_LIMIT]; /* under Pyroscope's names, each once */
	size_t label_count;
	uint64_t start_ns, duration_ns;
	uint8_t id[PUSH_ID_SIZE];
};

struct push_body {
	char *bytes; /* for the caller to free, even after a failure */
	size_t size;
	size_t plain_size; /* uncompressed, which is what servers limit */
};

/* False if memory runs out. */
typedef bool push_encoder(const struct push_part *part, struct push_body *body);

/* A PushRequest that holds a gzipped pprof file. */
push_encoder push_encode_pyroscope;

/* A gzipped ExportProfilesServiceRequest. */
push_encoder push_encode_otlp;

/* Whether the body of a successful OTLP response says that the profile was rejected after all. */
bool push_otlp_rejected(const void *bytes, size_t size, char *why, size_t why_size);

/* The rest is for the encoders. */

/* Returns the ID of the location of a function and those inlined into it, outermost first. */
typedef uint64_t push_locator(void *context, const uint32_t *frames, size_t count);

/* Fills `locations`, leaf first, and returns their number. `frames` is room to work in. */
size_t push_locations(const struct profile *profile, const struct push_stack *stack,
		      uint32_t frames[METRIC_FRAME_LIMIT], push_locator *locate, void *context,
		      uint64_t locations[PUSH_DEPTH_LIMIT]);

/* Fills `body` with a gzipped copy. */
bool push_compress(const void *bytes, size_t size, struct push_body *body);
