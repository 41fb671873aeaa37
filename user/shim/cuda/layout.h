/*
 * The fields of CUPTI's structures that the shim reads. The library writes its own newest
 * structures, whichever headers a client was built with, but from CUDA 11.8 on each version has
 * kept these in place. A test holds them against the headers of several releases.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct cuda_kernel {
	uint32_t kind;
	uint8_t unused1[12];
	uint64_t start, end;
	uint8_t unused2[8];
	uint32_t deviceId, contextId, streamId;
	uint8_t unused3[40];
	uint32_t correlationId;
	uint8_t unused4[8];
	const char *name;
	uint8_t unused5[44];
	uint32_t graphId;
};

struct cuda_copy {
	uint32_t kind;
	uint8_t copyKind, srcKind, dstKind, flags;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId, runtimeCorrelationId;
	uint8_t unused[20];
	uint32_t graphId;
};

struct cuda_peer_copy {
	uint32_t kind;
	uint8_t copyKind, srcKind, dstKind, flags;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId;
	uint8_t unused1[16];
	uint32_t correlationId;
	uint8_t unused2[16];
	uint32_t graphId;
};

struct cuda_memset {
	uint32_t kind, value;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId;
	uint16_t flags, memoryKind;
	uint8_t unused[20];
	uint32_t graphId;
};

/* How the parameters of launch calls begin. */
struct cuda_kernel_parameters {
	uintptr_t function;
	uint32_t grid[3];
};

struct cuda_config_parameters {
	const uint32_t *grid; /* the configuration begins with it */
	uintptr_t function;
};

struct cuda_transfer_parameters {
	uint64_t to, from, size;
	uint32_t direction;
};

/* The STATE domain, which the headers of CUDA 11 lack. */
#define STATE_DOMAIN 6
#define STATE_FATAL_ERROR 1

struct cuda_state_notice {
	uint32_t result;
	const char *message;
};

/* CUpti_SubscriberParams, which headers before CUDA 13 lack. */
struct cupti_subscriber_names {
	size_t size;
	const char *ours;
	char *holder;
	size_t holder_size;
};
