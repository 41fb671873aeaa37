/*
 * What a shim sends through the batch probe. A shim baked into an image meets collectors of later
 * releases, so fields and kinds are only ever appended: a reader takes sizes from the batch, and
 * skips what it does not know. Any other change needs a new version, and readers keep the old one.
 *
 * A batch is a header and then records, little-endian and each a multiple of 8 bytes. It stands
 * alone: it holds every name that it uses. Times in records are on the back end's clock.
 */
#pragma once

#include <stdint.h>

#define BATCH_MAGIC 0x42465453 /* "STFB" */
#define BATCH_VERSION 1
#define BATCH_ALIGN(size) (((size) + 7) & ~(uint64_t)7)

#define BATCH_DEVICES_MOST 64
#define BATCH_NAMES_MOST 1024
#define BATCH_RANGES_MOST 64

enum batch_backend {
	BATCH_CUDA = 1,
	BATCH_OPENCL,
};

enum batch_flag {
	BATCH_EXITING = 1 << 0, /* the shim has made its flush at exit */
	BATCH_LATE = 1 << 1,	/* the program was free to launch before the shim began to trace */
};

/* Counts since the shim was loaded. A reader takes differences, so it may arrive at any time. */
struct batch_totals {
	uint64_t operations, operations_ns; /* in all earlier batches */
	uint64_t dropped_operations;	    /* by the vendor's library */
	uint64_t foreign_buffers;	    /* another client's, which were left alone */
	uint64_t broken_buffers;	    /* that could not be read to their end */
	uint64_t dropped_ranges;
};

struct batch_header {
	uint32_t magic;
	uint16_t version;
	uint16_t header_size;
	uint32_t size; /* of the whole batch */
	uint16_t backend;
	uint16_t flags;
	uint64_t sequence; /* from 1 */

	/* One instant on the back end's clock and on the process's CLOCK_MONOTONIC, or zeros. */
	uint64_t device_clock_ns, host_clock_ns;
	/* CLOCK_MONOTONIC as the probe fires. A time namespace sets it apart from BPF's stamp. */
	uint64_t sent_ns;

	struct batch_totals totals;
};

enum batch_kind {
	BATCH_STATUS = 1, /* struct batch_text; `detail` is an enum batch_status */
	BATCH_DEVICE,	  /* struct batch_device */
	BATCH_NAME,	  /* struct batch_text; a batch's names are numbered from 0 */
	BATCH_THREAD,	  /* struct batch_number: who made the launches that follow, in no range */
	BATCH_RANGES,	  /* struct batch_text: `detail` texts, outermost first, for what follows */
	BATCH_LAUNCH,	  /* struct batch_launch; `detail` holds enum batch_launch_flag */
	BATCH_ALIAS,	  /* struct batch_number: a further correlation id of the last launch */
	BATCH_OPERATION,  /* struct batch_operation; `detail` is an enum batch_operation_kind */
};

struct batch_record {
	uint8_t kind;
	uint8_t detail;
	uint16_t size; /* with this head */
};

/* Why device work is missing. Every batch repeats it, with the vendor's own words as its text. */
enum batch_status {
	BATCH_WORKING,
	BATCH_NO_LIBRARY, /* the vendor's tracing library was not found */
	BATCH_REFUSED,	  /* another client holds it */
	BATCH_TAKEN_OVER, /* another client took it from us */
	BATCH_FAILED,
	BATCH_BYPASSED, /* the shim works, but sees nothing of the function that the text names */
};

struct batch_text {
	struct batch_record record;
	char text[]; /* each ended by a NUL */
};

struct batch_number {
	struct batch_record record;
	uint32_t number;
};

struct batch_device {
	struct batch_record record;
	uint32_t number; /* within the process */
	uint8_t uuid[16];
	char name[96]; /* ended by a NUL */
};

enum batch_launch_flag {
	BATCH_STACK_TAKEN = 1 << 0, /* the launch probe fired, before this batch was sent */
	BATCH_OF_KERNEL = 1 << 1,
	BATCH_OF_GRAPH = 1 << 2,
};

struct batch_launch {
	struct batch_record record;
	uint32_t correlation;
	uint64_t start_ns, end_ns; /* of the call; end_ns is 0 if it was not read */
	uint32_t launch_class;
	float probability; /* that the stack would be taken, in (0, 1] */
};

enum batch_operation_kind {
	BATCH_KERNEL,
	BATCH_COPY,
	BATCH_MEMSET,
};

struct batch_operation {
	struct batch_record record;
	uint16_t name;
	uint16_t device;
	uint64_t start_ns, end_ns; /* as the vendor gave them: they may be zero or reversed */
	uint64_t bytes;
	uint32_t correlation;	    /* 0 if there is none */
	uint32_t outer_correlation; /* to try if the first matches no launch */
	uint32_t stream;
	uint32_t graph;
};

/* What an operation adds to the totals. */
static inline uint64_t batch_duration_ns(const struct batch_operation *operation)
{
	return operation->start_ns && operation->end_ns >= operation->start_ns
		       ? operation->end_ns - operation->start_ns
		       : 0;
}

_Static_assert(sizeof(struct batch_header) == 96 && sizeof(struct batch_device) == 120 &&
		       sizeof(struct batch_launch) == 32 && sizeof(struct batch_operation) == 48,
	       "the sizes of version 1");
