/*
 * The contract between a shim and the collector. A shim baked into an image meets collectors of
 * later releases, so none of this may change.
 *
 * Each probe is a USDT probe with one site, a no-op instruction, and with a semaphore. Its
 * arguments are pinned to the registers of a function's first two, so BPF reads them directly.
 */
#pragma once

#define PROBE_PROVIDER "stackfuse"

/* (correlation id): take this thread's stack. Attached first. */
#define PROBE_LAUNCH "launch"

/* (address, size): copy this batch. Attached last, so its semaphore means "recording". */
#define PROBE_BATCH "batch"
#define PROBE_BATCH_MOST 65536

/*
 * "stacks0" to "stacks3" never fire. Their semaphores are the bits of a request for launch stacks,
 * since a collector has no other way to speak to a running process: 0 is no request,
 * PROBE_STACKS_ALL is every launch, and any other n is 2 << n stacks a second.
 */
#define PROBE_STACKS "stacks"
#define PROBE_STACKS_BITS 4
#define PROBE_STACKS_ALL 15

/* How often a shim looks at the semaphores and sends what it has. */
#define SHIM_FLUSH_MS 100

/* "all", or launch stacks a second. A request through the probes takes precedence. */
#define SHIM_ENV_STACKS "STACKFUSE_GPU_STACKS"

/* For how many milliseconds a shim that starts waits for a collector, answered or not. */
#define SHIM_ENV_WAIT "STACKFUSE_WAIT_MS"

/* A shim names its thread as it starts, which may be long after a parent process mapped it. */
#define SHIM_THREAD_NAME "stackfuse-shim"

/*
 * A collector that is going to attach answers that naming with SIGURG, for that thread alone. The
 * thread blocks it, and only looks whether it is pending. Any other thread ignores it by default.
 */
#define SHIM_ANSWER_SIGNAL 23

#define SHIM_CUDA_FILE "libstackfuse-cuda.so"
#define SHIM_OPENCL_FILE "libstackfuse-opencl.so"
#define SHIM_OPENCL_VARIABLE "OPENCL_LAYERS"
