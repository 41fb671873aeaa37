/* Compiles only if the shim's structures agree with the CUPTI headers on the include path. */
#include "shim/cuda/layout.h"

#include <cupti.h>

/* clang-format off */
#define FIELD(ours, field, theirs, their_field)                                                    \
	_Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field) &&            \
			       sizeof(((struct ours *)0)->field) ==                                \
				       sizeof(((theirs *)0)->their_field),                         \
		       #theirs "." #their_field);
#define SAME(ours, theirs, field) FIELD(ours, field, theirs, field)

#define OPERATION(ours, theirs)                                                                    \
	_Static_assert(sizeof(struct ours) <= sizeof(theirs), #theirs);                            \
	SAME(ours, theirs, kind) SAME(ours, theirs, start) SAME(ours, theirs, end)                 \
	SAME(ours, theirs, deviceId) SAME(ours, theirs, streamId)                                  \
	SAME(ours, theirs, correlationId) SAME(ours, theirs, graphId)
#define COPY(ours, theirs)                                                                         \
	OPERATION(ours, theirs) SAME(ours, theirs, bytes) SAME(ours, theirs, copyKind)             \
	SAME(ours, theirs, srcKind) SAME(ours, theirs, dstKind)

#define Kernel(theirs) OPERATION(cuda_kernel, theirs) SAME(cuda_kernel, theirs, name)
#define Memcpy(theirs) COPY(cuda_copy, theirs) SAME(cuda_copy, theirs, runtimeCorrelationId)
#define MemcpyPtoP(theirs) COPY(cuda_peer_copy, theirs)
#define Memset(theirs)                                                                             \
	OPERATION(cuda_memset, theirs) SAME(cuda_memset, theirs, bytes)                            \
	SAME(cuda_memset, theirs, memoryKind)

/* The test lists the headers' records, such as Kernel(CUpti_ActivityKernel9). */
RECORDS

/* The steps that the libcupti of CUDA 11.8 takes through a buffer. */
_Static_assert(sizeof(CUpti_ActivityKernel8) == 200 && sizeof(CUpti_ActivityMemcpy5) == 88 &&
		       sizeof(CUpti_ActivityMemcpyPtoP4) == 96 && sizeof(CUpti_ActivityMemset4) == 88,
	       "the records of CUDA 11.8");

#define RUNTIME_KERNEL(theirs)                                                                     \
	FIELD(cuda_kernel_parameters, function, theirs, func)                                      \
	FIELD(cuda_kernel_parameters, grid, theirs, gridDim)
#define DRIVER_KERNEL(theirs)                                                                      \
	FIELD(cuda_kernel_parameters, function, theirs, f)                                         \
	FIELD(cuda_kernel_parameters, grid[0], theirs, gridDimX)                                   \
	FIELD(cuda_kernel_parameters, grid[2], theirs, gridDimZ)

RUNTIME_KERNEL(cudaLaunchKernel_v7000_params)
RUNTIME_KERNEL(cudaLaunchCooperativeKernel_v9000_params)
DRIVER_KERNEL(cuLaunchKernel_params)
DRIVER_KERNEL(cuLaunchCooperativeKernel_params)
FIELD(cuda_config_parameters, grid, cudaLaunchKernelExC_v11060_params, config)
FIELD(cuda_config_parameters, function, cudaLaunchKernelExC_v11060_params, func)
FIELD(cuda_config_parameters, grid, cuLaunchKernelEx_params, config)
FIELD(cuda_config_parameters, function, cuLaunchKernelEx_params, f)
FIELD(cuda_transfer_parameters, size, cudaMemcpy_v3020_params, count)
FIELD(cuda_transfer_parameters, direction, cudaMemcpy_v3020_params, kind)
FIELD(cuda_transfer_parameters, size, cudaMemcpyAsync_v3020_params, count)
FIELD(cuda_transfer_parameters, direction, cudaMemcpyAsync_v3020_params, kind)
FIELD(cuda_transfer_parameters, size, cudaMemset_v3020_params, count)
FIELD(cuda_transfer_parameters, size, cudaMemsetAsync_v3020_params, count)
FIELD(cuda_transfer_parameters, size, cuMemcpyAsync_params, ByteCount)
_Static_assert(offsetof(cudaLaunchConfig_t, gridDim) == 0 && offsetof(CUlaunchConfig, gridDimX) == 0,
	       "a configuration begins with its grid");

/* The shim is built with one release's numbers, and runs on another's. */
_Static_assert(CUPTI_ACTIVITY_KIND_MEMCPY == 1 && CUPTI_ACTIVITY_KIND_MEMSET == 2 &&
		       CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL == 10 && CUPTI_ACTIVITY_KIND_MEMCPY2 == 22 &&
		       CUPTI_ACTIVITY_MEMCPY_KIND_PTOP == 10 &&
		       CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC == 7 && CUPTI_ERROR_MAX_LIMIT_REACHED == 12 &&
		       CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED == 39,
	       "numbers");
_Static_assert(offsetof(CUpti_CallbackData, functionParams) == 16 &&
		       offsetof(CUpti_CallbackData, symbolName) == 32 &&
		       offsetof(CUpti_CallbackData, correlationId) == 64,
	       "CUpti_CallbackData");

#if CUPTI_API_VERSION >= 22
_Static_assert(CUPTI_CB_DOMAIN_STATE == STATE_DOMAIN && CUPTI_CBID_STATE_FATAL_ERROR == STATE_FATAL_ERROR,
	       "the STATE domain");
FIELD(cuda_state_notice, message, CUpti_StateData, notification.message)
#endif

#if CUPTI_API_VERSION >= 130000
FIELD(cupti_subscriber_names, ours, CUpti_SubscriberParams, subscriberName)
FIELD(cupti_subscriber_names, holder, CUpti_SubscriberParams, oldSubscriberName)
FIELD(cupti_subscriber_names, holder_size, CUpti_SubscriberParams, oldSubscriberSize)
#endif
