// What the core needs of CUPTI and the CUDA driver, declared here so that
// building takes no toolkit. The record fields that only Go reads are in
// stream/layout.go.
#ifndef OTELGPU_ABI_H
#define OTELGPU_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { // CUresult
	OG_CUDA_ERROR_STUB_LIBRARY = 34,
	OG_CUDA_ERROR_NO_DEVICE = 100,
};

enum { // CUptiResult
	OG_CUPTI_ERROR_MAX_LIMIT_REACHED = 12,
	OG_CUPTI_ERROR_NOT_INITIALIZED = 15,
	OG_CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED = 33,
	OG_CUPTI_ERROR_INSUFFICIENT_PRIVILEGES = 35,
	OG_CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
	OG_CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,
	OG_CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED = 41,
	OG_CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED = 42,
	OG_CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED = 43,
	OG_CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED = 44,
	OG_CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED = 45,
};

// Each of these is CUPTI's constant of the same name.
enum {
	OG_CUPTI_ACTIVITY_KIND_MEMCPY = 1,
	OG_CUPTI_ACTIVITY_KIND_MEMSET = 2,
	OG_CUPTI_ACTIVITY_KIND_KERNEL = 3,
	OG_CUPTI_ACTIVITY_KIND_DRIVER = 4,
	OG_CUPTI_ACTIVITY_KIND_RUNTIME = 5,
	OG_CUPTI_ACTIVITY_KIND_DEVICE = 8,
	OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
	OG_CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
	OG_CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION = 39,
	OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API = 48,
	OG_CUPTI_ACTIVITY_KIND_MEMORY2 = 49,
	OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE = 51,

	OG_CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER = 9,
	OG_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
	OG_CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM = 1,
	OG_CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2 = 5,
	OG_CUPTI_CB_DOMAIN_DRIVER_API = 1,
	OG_CUPTI_CB_DOMAIN_RUNTIME_API = 2,
	OG_CUPTI_CB_DOMAIN_STATE = 6,
	OG_CUPTI_CBID_STATE_FATAL_ERROR = 1,
};

enum { // Offsets in activity records
	OG_OFFSET_API_CBID = 4,
	OG_OFFSET_API_CORRELATION_ID = 32,
	OG_OFFSET_EXTERNAL_CORRELATION_ID = 16,
	OG_OFFSET_KERNEL_REGISTERS_PER_THREAD = 6,
	OG_OFFSET_KERNEL_START = 16,
	OG_OFFSET_KERNEL_END = 24,
	OG_OFFSET_KERNEL_DEVICE_ID = 40,
	OG_OFFSET_KERNEL_DYNAMIC_SHARED_MEMORY = 80,
	OG_OFFSET_KERNEL_CORRELATION_ID = 92,
	OG_OFFSET_KERNEL_NAME = 104,
	OG_OFFSET_KERNEL_GRAPH_ID = 156,
	OG_OFFSET_MEMCPY_END = 24, // and of a memset, and of a copy between GPUs
	OG_OFFSET_MEMCPY_CORRELATION_ID = 44, // and of a memset
	OG_OFFSET_MEMCPY2_CORRELATION_ID = 60,
	OG_OFFSET_GRAPH_CORRELATION_ID = 4,
	OG_OFFSET_GRAPH_END = 16,
	OG_OFFSET_DEVICE_ID = 112,
	OG_OFFSET_DEVICE_UUID = 120,
	OG_OFFSET_DEVICE_NAME = 136,
};

enum { // What cuptiGetVersion reports
	OG_CUPTI_11_8 = 18,
	OG_CUPTI_12_2 = 20,
	OG_CUPTI_12_3 = 21,
	OG_CUPTI_12_8 = 26,
	OG_CUPTI_12_9 = 27,
	OG_CUPTI_13_0_0 = 130000,
	OG_CUPTI_13_1_UPDATE_1 = 130101,
};

struct og_notification { // the one member of CUpti_StateData
	int result;
	const char *message;
};

typedef void (*og_subscriber_fn)(void *user, int domain, uint32_t cbid, const void *data);
typedef void (*og_request_fn)(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void (*og_complete_fn)(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);

// X(name, parameters). Every function returns a status, of which 0 is success.
#define OG_DRIVER_FUNCTIONS(X) \
	X(cuDriverGetVersion, (int *version)) \
	X(cuInit, (unsigned flags))

#define OG_CUPTI_FUNCTIONS(X) \
	X(cuptiGetVersion, (uint32_t *version)) \
	X(cuptiGetResultString, (int result, const char **text)) \
	X(cuptiGetCallbackName, (int domain, uint32_t cbid, const char **name)) \
	X(cuptiGetTimestamp, (uint64_t *timestamp)) \
	X(cuptiSubscribe, (void **subscriber, og_subscriber_fn callback, void *user)) \
	X(cuptiUnsubscribe, (void *subscriber)) \
	X(cuptiSetThreadIdType, (int type)) \
	X(cuptiActivitySetAttribute, (int attribute, size_t *size, void *value)) \
	X(cuptiActivityRegisterCallbacks, (og_request_fn request, og_complete_fn complete)) \
	X(cuptiActivityEnable, (int kind)) \
	X(cuptiActivityDisable, (int kind)) \
	X(cuptiActivityFlushAll, (uint32_t flags)) \
	X(cuptiActivityGetNextRecord, (uint8_t *buffer, size_t valid, void **record)) \
	X(cuptiActivityGetNumDroppedRecords, (void *context, uint32_t stream, size_t *dropped)) \
	X(cuptiActivityPushExternalCorrelationId, (int kind, uint64_t id)) \
	X(cuptiActivityPopExternalCorrelationId, (int kind, uint64_t *id))

// Capture works without these, some of which older versions lack.
#define OG_CUPTI_OPTIONAL_FUNCTIONS(X) \
	X(cuptiEnableDomain, (uint32_t enable, void *subscriber, int domain)) \
	X(cuptiActivityEnableAndDump, (int kind)) \
	X(cuptiActivityEnableRuntimeApi, (uint32_t cbid, uint8_t enable)) \
	X(cuptiActivityEnableDriverApi, (uint32_t cbid, uint8_t enable))

#endif
