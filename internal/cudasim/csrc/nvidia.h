// The parts of the CUDA and CUPTI interfaces that the simulator implements.
// With SIM_NVIDIA_HEADERS they are NVIDIA's, and our numbers are checked against
// them. Otherwise they are the declarations below, laid out as in CUDA 12.9.
#ifndef SIM_NVIDIA_H
#define SIM_NVIDIA_H

#include <stddef.h>
#include <stdint.h>

#define SIM_CONSTANTS(X)                                                                           \
  X(CUDA_SUCCESS, 0) X(CUDA_ERROR_INVALID_VALUE, 1) X(CUDA_ERROR_OUT_OF_MEMORY, 2)                 \
  X(CUDA_ERROR_NOT_INITIALIZED, 3) X(CUDA_ERROR_STUB_LIBRARY, 34) X(CUDA_ERROR_NO_DEVICE, 100)     \
  X(CUDA_ERROR_INVALID_DEVICE, 101) X(CUDA_ERROR_INVALID_CONTEXT, 201)                             \
  X(CUDA_ERROR_INVALID_PTX, 218) X(CUDA_ERROR_INVALID_HANDLE, 400)                                 \
  X(CUDA_ERROR_ILLEGAL_STATE, 401) X(CUDA_ERROR_NOT_FOUND, 500) X(CUDA_ERROR_NOT_READY, 600)       \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)      \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) X(CUDA_ERROR_CAPTURED_EVENT, 907)                     \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)                                                   \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                  \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                              \
  X(CU_STREAM_NON_BLOCKING, 1) X(CU_EVENT_DISABLE_TIMING, 2)                                       \
  X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0) X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                    \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                         \
  X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                 \
  X(CUPTI_SUCCESS, 0) X(CUPTI_ERROR_INVALID_PARAMETER, 1) X(CUPTI_ERROR_INVALID_OPERATION, 7)      \
  X(CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT, 10) X(CUPTI_ERROR_MAX_LIMIT_REACHED, 12)            \
  X(CUPTI_ERROR_NOT_COMPATIBLE, 14) X(CUPTI_ERROR_NOT_INITIALIZED, 15)                             \
  X(CUPTI_ERROR_QUEUE_EMPTY, 18) X(CUPTI_ERROR_INVALID_KIND, 21) X(CUPTI_ERROR_NOT_SUPPORTED, 27)  \
  X(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, 39) X(CUPTI_ERROR_UNKNOWN, 999)                \
  X(CUPTI_CB_DOMAIN_DRIVER_API, 1) X(CUPTI_CB_DOMAIN_RUNTIME_API, 2)                               \
  X(CUPTI_ACTIVITY_KIND_MEMCPY, 1) X(CUPTI_ACTIVITY_KIND_MEMSET, 2)                                \
  X(CUPTI_ACTIVITY_KIND_KERNEL, 3) X(CUPTI_ACTIVITY_KIND_DRIVER, 4)                                \
  X(CUPTI_ACTIVITY_KIND_RUNTIME, 5) X(CUPTI_ACTIVITY_KIND_DEVICE, 8)                               \
  X(CUPTI_ACTIVITY_KIND_CONTEXT, 9) X(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, 10)                   \
  X(CUPTI_ACTIVITY_KIND_MEMCPY2, 22) X(CUPTI_ACTIVITY_KIND_STREAM, 37)                             \
  X(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, 38) X(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, 39)       \
  X(CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API, 48) X(CUPTI_ACTIVITY_KIND_MEMORY2, 49)                \
  X(CUPTI_ACTIVITY_KIND_GRAPH_TRACE, 51) X(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, 1)                    \
  X(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 5)                                             \
  X(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM, 1) X(CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, 5)         \
  X(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1) X(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, 2)                      \
  X(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, 8) X(CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, 9)                      \
  X(CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, 10) X(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, 1)                 \
  X(CUPTI_ACTIVITY_MEMORY_KIND_PINNED, 2) X(CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, 3)                  \
  X(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, 1)                                            \
  X(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, 2)                                               \
  X(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, 1)                                      \
  X(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, 3)                                     \
  X(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, 4)

#define SIM_DRIVER_CALLS(X)                                                                        \
  X(cuCtxSynchronize, 17) X(cuModuleLoadData, 19) X(cuMemFreeHost, 38) X(cuEventCreate, 118)       \
  X(cuEventRecord, 119) X(cuEventQuery, 120) X(cuEventSynchronize, 121)                            \
  X(cuEventElapsedTime, 123) X(cuStreamCreate, 124) X(cuStreamQuery, 125)                          \
  X(cuStreamSynchronize, 126) X(cuMemsetD8Async, 216) X(cuMemAlloc_v2, 243) X(cuMemFree_v2, 245)   \
  X(cuMemcpyHtoDAsync_v2, 277) X(cuMemcpyDtoHAsync_v2, 279) X(cuMemcpyDtoDAsync_v2, 281)           \
  X(cuMemAllocHost_v2, 294) X(cuCtxSetCurrent, 303) X(cuCtxGetCurrent, 304)                        \
  X(cuMemcpyAsync, 306) X(cuLaunchKernel, 307) X(cuMemcpyPeerAsync, 319)                           \
  X(cuCtxPushCurrent_v2, 323) X(cuCtxPopCurrent_v2, 324) X(cuEventDestroy_v2, 325)                 \
  X(cuStreamDestroy_v2, 326) X(cuDevicePrimaryCtxGetState, 392) X(cuStreamEndCapture, 497)         \
  X(cuStreamIsCapturing, 499) X(cuGraphLaunch, 514) X(cuStreamBeginCapture_v2, 539)                \
  X(cuGraphInstantiateWithFlags, 643) X(cuKernelGetAttribute, 686)                                 \
  X(cuStreamQuery_ptsz, 439) X(cuStreamGetCaptureInfo_v2, 629)

#define SIM_RUNTIME_CALLS(X)                                                                       \
  X(cudaGetLastError_v3020, 10) X(cudaPeekAtLastError_v3020, 11) X(cudaSetDevice_v3020, 16)        \
  X(cudaGetDevice_v3020, 17) X(cudaMalloc_v3020, 20) X(cudaFree_v3020, 22)                         \
  X(cudaMemcpyAsync_v3020, 41) X(cudaMemsetAsync_v3020, 51) X(cudaStreamSynchronize_v3020, 131)    \
  X(cudaMemcpyPeerAsync_v4000, 161) X(cudaDeviceSynchronize_v3020, 165)                            \
  X(cudaLaunchKernel_v7000, 211) X(cudaGraphLaunch_v10000, 311) X(cudaEventQuery_v3020, 138)       \
  X(cudaStreamQuery_ptsz_v7000, 240) X(cudaStreamGetCaptureInfo_v2_ptsz_v11030, 410)

#define SIM_CBID(name, id) CBID_##name = id,
enum { SIM_DRIVER_CALLS(SIM_CBID) SIM_RUNTIME_CALLS(SIM_CBID) };

#ifdef SIM_NVIDIA_HEADERS

#include <cupti.h>

#define SIM_CHECK(name, value) _Static_assert(name == value, #name);
#define SIM_CHECK_DRIVER(name, id) _Static_assert(CUPTI_DRIVER_TRACE_CBID_##name == id, #name);
#define SIM_CHECK_RUNTIME(name, id) _Static_assert(CUPTI_RUNTIME_TRACE_CBID_##name == id, #name);
SIM_CONSTANTS(SIM_CHECK)
SIM_DRIVER_CALLS(SIM_CHECK_DRIVER)
SIM_RUNTIME_CALLS(SIM_CHECK_RUNTIME)

// The driver keeps the first version of these, whatever a newer header calls them.
#undef cuEventElapsedTime
#undef cuDeviceGetUuid

#if CUPTI_API_VERSION >= 130100
typedef CUpti_ActivityKernel11 kernel_record;
typedef CUpti_ActivityContext4 context_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#if CUPTI_API_VERSION >= 24
typedef CUpti_ActivityContext3 context_record;
#elif CUPTI_API_VERSION >= 22
typedef CUpti_ActivityContext2 context_record;
#else
typedef CUpti_ActivityContext context_record;
#endif
#endif

#if CUPTI_API_VERSION >= 130200
typedef CUpti_ActivityDevice6 device_record;
#elif CUPTI_API_VERSION >= 20
typedef CUpti_ActivityDevice5 device_record;
#else
typedef CUpti_ActivityDevice4 device_record;
#endif

#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivitySynchronization2 sync_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivitySynchronization sync_record;
#endif

#if CUPTI_API_VERSION >= 24
typedef CUpti_ActivityMemory4 memory_record;
#else
typedef CUpti_ActivityMemory3 memory_record;
#endif

#if CUPTI_API_VERSION >= 22
typedef CUpti_ActivityGraphTrace2 graph_record;
#else
typedef CUpti_ActivityGraphTrace graph_record;
#endif

typedef CUpti_ActivityMemcpyPtoP4 peer_record;
typedef CUpti_ActivityMemset4 memset_record;
typedef CUpti_ActivityAPI call_record;
typedef CUpti_ActivityExternalCorrelation external_record;
typedef CUpti_ActivityStream stream_record;

#else

#define CUDA_VERSION 12090
#define CUPTI_API_VERSION 28

#define SIM_DEFINE(name, value) name = value,
enum { SIM_CONSTANTS(SIM_DEFINE) };

typedef unsigned CUresult, CUdevice_attribute, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct { char bytes[16]; } CUuuid;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;

typedef unsigned CUptiResult, CUpti_ActivityKind, CUpti_ActivityAttribute, CUpti_CallbackDomain,
    CUpti_CallbackId, CUpti_ActivityThreadIdType, CUpti_ExternalCorrelationKind;
typedef void *CUpti_SubscriberHandle, *CUpti_TimestampCallbackFunc;
typedef void (*CUpti_CallbackFunc)(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *);
typedef void (*CUpti_BuffersCallbackRequestFunc)(uint8_t **, size_t *, size_t *);
typedef void (*CUpti_BuffersCallbackCompleteFunc)(CUcontext, uint32_t, uint8_t *, size_t, size_t);
typedef struct { _Alignas(8) uint32_t kind; } CUpti_Activity;

// A record is described by the offsets of the fields that the simulator fills.
#define AT(offset, field) struct __attribute__((packed)) { char before_##offset[offset]; field; };
#define RECORD(size, fields) union { uint32_t kind; uint64_t whole[size / 8]; fields }

#define TRANSFER_FIELDS                                                                            \
  AT(8, uint64_t bytes) AT(16, uint64_t start) AT(24, uint64_t end) AT(32, uint32_t deviceId)      \
  AT(36, uint32_t contextId) AT(40, uint32_t streamId)
#define COPY_FIELDS                                                                                \
  AT(4, uint8_t copyKind) AT(5, uint8_t srcKind) AT(6, uint8_t dstKind) TRANSFER_FIELDS

typedef RECORD(208,
  AT(6, uint16_t registersPerThread) AT(16, uint64_t start) AT(24, uint64_t end)
  AT(40, uint32_t deviceId) AT(44, uint32_t contextId) AT(48, uint32_t streamId)
  AT(52, int32_t gridX) AT(56, int32_t gridY) AT(60, int32_t gridZ)
  AT(64, int32_t blockX) AT(68, int32_t blockY) AT(72, int32_t blockZ)
  AT(80, int32_t dynamicSharedMemory) AT(92, uint32_t correlationId) AT(96, int64_t gridId)
  AT(104, const char *name) AT(144, uint64_t graphNodeId) AT(156, uint32_t graphId)) kernel_record;
typedef RECORD(96,
  COPY_FIELDS AT(44, uint32_t correlationId) AT(64, uint64_t graphNodeId) AT(72, uint32_t graphId)
  AT(88, uint64_t copyCount)) copy_record;
typedef RECORD(96,
  COPY_FIELDS AT(44, uint32_t srcDeviceId) AT(48, uint32_t srcContextId)
  AT(52, uint32_t dstDeviceId) AT(56, uint32_t dstContextId) AT(60, uint32_t correlationId)
  AT(72, uint64_t graphNodeId) AT(80, uint32_t graphId)) peer_record;
typedef RECORD(88,
  AT(4, uint32_t value) TRANSFER_FIELDS AT(44, uint32_t correlationId) AT(50, uint16_t memoryKind)
  AT(64, uint64_t graphNodeId) AT(72, uint32_t graphId)) memset_record;
typedef RECORD(56,
  AT(4, uint32_t correlationId) AT(8, uint64_t start) AT(16, uint64_t end)
  AT(24, uint32_t deviceId) AT(28, uint32_t graphId) AT(32, uint32_t contextId)
  AT(36, uint32_t streamId)) graph_record;
typedef RECORD(40,
  AT(4, uint32_t cbid) AT(8, uint64_t start) AT(16, uint64_t end) AT(24, uint32_t processId)
  AT(28, uint32_t threadId) AT(32, uint32_t correlationId) AT(36, uint32_t returnValue)) call_record;
typedef RECORD(24,
  AT(4, uint32_t externalKind) AT(8, uint64_t externalId)
  AT(16, uint32_t correlationId)) external_record;
typedef RECORD(56,
  AT(4, uint32_t type) AT(8, uint64_t start) AT(16, uint64_t end) AT(24, uint32_t correlationId)
  AT(28, uint32_t contextId) AT(32, uint32_t streamId) AT(36, uint32_t cudaEventId)) sync_record;
typedef RECORD(128,
  AT(4, uint32_t memoryOperationType) AT(8, uint32_t memoryKind) AT(12, uint32_t correlationId)
  AT(16, uint64_t address) AT(24, uint64_t bytes) AT(32, uint64_t timestamp)
  AT(48, uint32_t processId) AT(52, uint32_t deviceId) AT(56, uint32_t contextId)
  AT(60, uint32_t streamId)) memory_record;
typedef RECORD(184,
  AT(16, uint64_t globalMemorySize) AT(44, uint32_t numMultiprocessors)
  AT(104, uint32_t computeCapabilityMajor) AT(108, uint32_t computeCapabilityMinor)
  AT(112, uint32_t id) AT(120, CUuuid uuid) AT(136, const char *name)
  AT(144, uint8_t isCudaVisible)) device_record;
typedef RECORD(32,
  AT(4, uint32_t contextId) AT(8, uint32_t deviceId) AT(14, uint16_t nullStreamId)) context_record;
typedef RECORD(24, AT(4, uint32_t contextId) AT(8, uint32_t streamId)) stream_record;

#endif
#endif
