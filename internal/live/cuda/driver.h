// Our own declarations of the CUDA driver API. A test holds them against cuda.h.
#ifndef OTELGPU_CUDA_DRIVER_H
#define OTELGPU_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

// X(our type, the driver's type). Handles are integers here because some, such as the
// per-thread stream, are small numbers that Go must not take for pointers.
#define CUDA_TYPES(X)                                                                              \
  X(int, CUresult) X(int, CUdevice) X(unsigned long long, CUdeviceptr) X(uintptr_t, CUcontext)     \
  X(uintptr_t, CUmodule) X(uintptr_t, CUfunction) X(uintptr_t, CUstream) X(uintptr_t, CUevent)     \
  X(uintptr_t, CUgraph) X(uintptr_t, CUgraphExec) X(int, CUdevice_attribute)                       \
  X(int, CUstreamCaptureMode) X(int, CUstreamCaptureStatus) X(cuda_uuid, CUuuid)

// X(symbol, parameters, arguments). Where the driver has several versions of a function,
// the bare name is the oldest, often with 32-bit sizes. Drivers from 11.4 have all of these.
#define CUDA_FUNCTIONS(X)                                                                          \
  X(cuInit, (unsigned flags), (flags))                                                             \
  X(cuDriverGetVersion, (int *version), (version))                                                 \
  X(cuGetErrorName, (CUresult error, const char **name), (error, name))                            \
  X(cuGetErrorString, (CUresult error, const char **text), (error, text))                          \
  X(cuDeviceGetCount, (int *count), (count))                                                       \
  X(cuDeviceGet, (CUdevice *d, int ordinal), (d, ordinal))                                         \
  X(cuDeviceGetName, (char *name, int size, CUdevice d), (name, size, d))                          \
  X(cuDeviceGetUuid, (CUuuid *uuid, CUdevice d), (uuid, d))                                        \
  X(cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice d), (uuid, d))                                     \
  X(cuDeviceGetAttribute, (int *value, CUdevice_attribute a, CUdevice d), (value, a, d))           \
  X(cuDevicePrimaryCtxRetain, (CUcontext *c, CUdevice d), (c, d))                                  \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice d), (d))                                               \
  X(cuCtxPushCurrent_v2, (CUcontext c), (c))                                                       \
  X(cuCtxPopCurrent_v2, (CUcontext *c), (c))                                                       \
  X(cuCtxGetCurrent, (CUcontext *c), (c))                                                          \
  X(cuCtxGetDevice, (CUdevice *d), (d))                                                            \
  X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), (peer, flags))                        \
  X(cuCtxSynchronize, (void), ())                                                                  \
  X(cuModuleLoadData, (CUmodule *m, const void *image), (m, image))                                \
  X(cuModuleUnload, (CUmodule m), (m))                                                             \
  X(cuModuleGetFunction, (CUfunction *f, CUmodule m, const char *name), (f, m, name))              \
  X(cuLaunchKernel,                                                                                \
    (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,   \
     unsigned shared, CUstream s, void **params, void **extra),                                    \
    (f, gx, gy, gz, bx, by, bz, shared, s, params, extra))                                         \
  X(cuMemGetInfo_v2, (size_t *available, size_t *total), (available, total))                       \
  X(cuMemAlloc_v2, (CUdeviceptr *p, size_t n), (p, n))                                             \
  X(cuMemFree_v2, (CUdeviceptr p), (p))                                                            \
  X(cuMemAllocHost_v2, (void **p, size_t n), (p, n))                                               \
  X(cuMemFreeHost, (void *p), (p))                                                                 \
  X(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t n, CUstream s),                \
    (to, from, n, s))                                                                              \
  X(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t n, CUstream s), (to, from, n, s))    \
  X(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s),                \
    (to, from, n, s))                                                                              \
  X(cuMemcpyPeerAsync,                                                                             \
    (CUdeviceptr to, CUcontext to_c, CUdeviceptr from, CUcontext from_c, size_t n, CUstream s),    \
    (to, to_c, from, from_c, n, s))                                                                \
  X(cuMemsetD8Async, (CUdeviceptr to, unsigned char v, size_t n, CUstream s), (to, v, n, s))       \
  X(cuStreamCreate, (CUstream *s, unsigned flags), (s, flags))                                     \
  X(cuStreamDestroy_v2, (CUstream s), (s))                                                         \
  X(cuStreamGetCtx, (CUstream s, CUcontext *c), (s, c))                                            \
  X(cuStreamSynchronize, (CUstream s), (s))                                                        \
  X(cuEventCreate, (CUevent *e, unsigned flags), (e, flags))                                       \
  X(cuEventDestroy_v2, (CUevent e), (e))                                                           \
  X(cuEventRecord, (CUevent e, CUstream s), (e, s))                                                \
  X(cuEventQuery, (CUevent e), (e))                                                                \
  X(cuEventSynchronize, (CUevent e), (e))                                                          \
  X(cuEventElapsedTime, (float *ms, CUevent start, CUevent end), (ms, start, end))                 \
  X(cuStreamBeginCapture_v2, (CUstream s, CUstreamCaptureMode mode), (s, mode))                    \
  X(cuStreamEndCapture, (CUstream s, CUgraph *g), (s, g))                                          \
  X(cuStreamIsCapturing, (CUstream s, CUstreamCaptureStatus *status), (s, status))                 \
  X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), (mode))                        \
  X(cuGraphInstantiateWithFlags, (CUgraphExec *x, CUgraph g, unsigned long long flags),            \
    (x, g, flags))                                                                                 \
  X(cuGraphDestroy, (CUgraph g), (g))                                                              \
  X(cuGraphLaunch, (CUgraphExec x, CUstream s), (x, s))                                            \
  X(cuGraphExecDestroy, (CUgraphExec x), (x))

typedef struct { char bytes[16]; } cuda_uuid;

#ifndef CUDA_VERSION
#define CUDA_DECLARE_TYPE(ours, theirs) typedef ours theirs;
CUDA_TYPES(CUDA_DECLARE_TYPE)
#endif

#pragma GCC visibility push(hidden)

// Loads the driver. On failure it returns 0, with the loader's message in error.
int otelgpu_cuda_load(char *error, size_t size);

// otelgpu_NAME calls the driver's NAME.
#define CUDA_DECLARE_FUNCTION(name, parameters, arguments) CUresult otelgpu_##name parameters;
CUDA_FUNCTIONS(CUDA_DECLARE_FUNCTION)

enum { CUDA_MAX_ARGUMENTS = 32 };

// Launches a kernel, each of whose arguments is the low bytes of one of values.
CUresult otelgpu_cuda_launch(CUfunction f, const uint32_t *grid, const uint32_t *block, CUstream s,
                             uint64_t *values, size_t n);

#pragma GCC visibility pop

#endif
