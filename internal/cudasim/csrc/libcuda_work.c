// libcuda: memory, launches, streams, events and graphs.
#include "libcuda.h"

#define DEVICE CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
#define PINNED CUPTI_ACTIVITY_MEMORY_KIND_PINNED

struct CUevent_st {
  CUcontext context;
  bool timed;
  uint64_t at; // 0 until it is recorded
  CUstream captured_by;
};

// 0, 1 and 2 are the null, legacy and per-thread handles. All are the default stream here.
static bool is_default(CUstream stream) { return (uintptr_t)stream <= 2; }

// Begins a call on a stream. Only the default stream needs a current context.
#define ENTER_STREAM(c, cbid, stream)                                                              \
  TRY(is_default(stream) ? check_context() : check_started());                                     \
  call c = sim_enter(0, cbid);                                                                     \
  if (is_default(stream)) stream = sim_stream(current_context(), 0)

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  TRY(check_context());
  void *p = NULL;
  call c = sim_enter(0, CBID_cuMemAlloc_v2);
  CUresult result = sim_alloc(&c, current_context(), DEVICE, bytes, &p);
  *address = (uintptr_t)p;
  return sim_leave(&c, result);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuMemFree_v2);
  return sim_leave(&c, sim_free(&c, DEVICE, (void *)address));
}

CUresult cuMemAllocHost_v2(void **address, size_t bytes) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuMemAllocHost_v2);
  return sim_leave(&c, sim_alloc(&c, current_context(), PINNED, bytes, address));
}

CUresult cuMemFreeHost(void *address) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuMemFreeHost);
  return sim_leave(&c, sim_free(&c, PINNED, address));
}

static CUresult transfer(uint32_t cbid, work w, CUstream stream) {
  enum { LATENCY_NS = 2000, BUS_BYTES_PER_NS = 12, DEVICE_BYTES_PER_NS = 500 };
  TRY(check_context());
  ENTER_STREAM(c, cbid, stream);
  uint32_t from = sim_memory_kind(w.src, w.op.bytes), to = sim_memory_kind(w.dst, w.op.bytes);
  bool reads_device = w.op.kind != CUDASIM_COPY_HTOD && w.op.kind != CUDASIM_MEMSET;
  bool writes_device = w.op.kind != CUDASIM_COPY_DTOH;
  if (w.op.bytes == 0) return sim_leave(&c, CUDA_SUCCESS);
  if ((from == DEVICE) != reads_device || (to == DEVICE) != writes_device)
    return sim_leave(&c, CUDA_ERROR_INVALID_VALUE);
  bool over_bus = w.op.kind == CUDASIM_COPY_HTOD || w.op.kind == CUDASIM_COPY_DTOH;
  w.pinned = from == PINNED || to == PINNED;
  w.op.duration_ns = LATENCY_NS + w.op.bytes / (over_bus ? BUS_BYTES_PER_NS : DEVICE_BYTES_PER_NS);
  return sim_leave(&c, sim_submit(&c, stream, &w));
}

static work copy(uint32_t kind, void *dst, const void *src, size_t bytes) {
  return (work){.op = {.kind = kind, .bytes = bytes}, .dst = dst, .src = src};
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dst, const void *src, size_t bytes, CUstream stream) {
  return transfer(CBID_cuMemcpyHtoDAsync_v2, copy(CUDASIM_COPY_HTOD, (void *)dst, src, bytes), stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  return transfer(CBID_cuMemcpyDtoHAsync_v2, copy(CUDASIM_COPY_DTOH, dst, (void *)src, bytes), stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  work w = copy(CUDASIM_COPY_DTOD, (void *)dst, (void *)src, bytes);
  return transfer(CBID_cuMemcpyDtoDAsync_v2, w, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from, size_t bytes,
                           CUstream stream) {
  if (!to || !from) return CUDA_ERROR_INVALID_CONTEXT;
  work w = copy(to == from ? CUDASIM_COPY_DTOD : CUDASIM_COPY_PEER, (void *)dst, (void *)src, bytes);
  return transfer(CBID_cuMemcpyPeerAsync, w, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t bytes, CUstream stream) {
  work w = {.op = {.kind = CUDASIM_MEMSET, .bytes = bytes}, .dst = (void *)dst, .value = value};
  return transfer(CBID_cuMemsetD8Async, w, stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_memory,
                        CUstream stream, void **params, void **extra) {
  (void)extra;
  TRY(check_context());
  ENTER_STREAM(c, CBID_cuLaunchKernel, stream);
  uint64_t blocks = (uint64_t)grid_x * grid_y * grid_z, threads = (uint64_t)block_x * block_y * block_z;
  if (!function || stream->context != current_context())
    return sim_leave(&c, CUDA_ERROR_INVALID_HANDLE);
  if (blocks == 0 || threads == 0 || threads > 1024 || grid_y > 65535 || grid_z > 65535)
    return sim_leave(&c, CUDA_ERROR_INVALID_VALUE);
  work w = {.op = {.name = (const char *)function,
                   .duration_ns = (uint64_t)GET(kernel_ns) + blocks * (uint64_t)GET(block_ns),
                   .grid = {grid_x, grid_y, grid_z},
                   .block = {block_x, block_y, block_z}},
            .shared_memory = shared_memory};
  if (params && strcmp(w.op.name, "spin") == 0) w.op.duration_ns += *(uint64_t *)params[0];
  cudasim_compute compute = stream->capture ? NULL : sim_compute;
  TRY(sim_leave(&c, sim_submit(&c, stream, &w)));
  if (compute) compute(&w.op, params);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuStreamCreate);
  *stream = sim_new_stream(current_context(), !(flags & CU_STREAM_NON_BLOCKING));
  return sim_leave(&c, CUDA_SUCCESS);
}

// The stream stays on its context's list, since a waiting thread may still refer to it.
CUresult cuStreamDestroy_v2(CUstream stream) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuStreamDestroy_v2);
  return sim_leave(&c, is_default(stream) ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  TRY(is_default(stream) ? check_context() : check_started());
  *context = is_default(stream) ? current_context() : stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER_STREAM(c, CBID_cuStreamQuery, stream);
  CUresult result = sim_check_stream_idle(stream, __func__);
  return sim_leave(&c, !result && stream->free_at > sim_now() ? CUDA_ERROR_NOT_READY : result);
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_STREAM(c, CBID_cuStreamSynchronize, stream);
  CUresult result = sim_check_stream_idle(stream, __func__);
  if (!result)
    sim_wait(&c, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, stream->context, stream,
             stream->free_at);
  return sim_leave(&c, result);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuEventCreate);
  *event = sim_calloc(sizeof **event);
  (*event)->context = current_context();
  (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuEventDestroy_v2(CUevent event) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuEventDestroy_v2);
  CUresult result = event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  free(event);
  return sim_leave(&c, result);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_STREAM(c, CBID_cuEventRecord, stream);
  if (!event || event->context != stream->context) return sim_leave(&c, CUDA_ERROR_INVALID_HANDLE);
  CUstream captured = sim_implicit_capture(stream);
  if (captured)
    return sim_leave(&c, sim_invalidate(captured, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, __func__));
  event->captured_by = stream->capture ? stream : NULL;
  event->at = later(stream->free_at, sim_now());
  return sim_leave(&c, CUDA_SUCCESS);
}

// An event that was recorded during a capture never happens, and asking after it is an error.
static CUresult check_event(CUevent event, const char *api) {
  if (!event) return CUDA_ERROR_INVALID_HANDLE;
  if (event->captured_by) return sim_invalidate(event->captured_by, CUDA_ERROR_CAPTURED_EVENT, api);
  return sim_check_unsafe(api);
}

CUresult cuEventQuery(CUevent event) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuEventQuery);
  CUresult result = check_event(event, __func__);
  return sim_leave(&c, !result && event->at > sim_now() ? CUDA_ERROR_NOT_READY : result);
}

CUresult cuEventSynchronize(CUevent event) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuEventSynchronize);
  CUresult result = check_event(event, __func__);
  if (!result)
    sim_wait(&c, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, event->context, NULL, event->at);
  return sim_leave(&c, result);
}

static CUresult elapsed(float *ms, CUevent start, CUevent end) {
  TRY(check_event(start, "cuEventElapsedTime"));
  TRY(check_event(end, "cuEventElapsedTime"));
  if (!start->at || !end->at || !start->timed || !end->timed) return CUDA_ERROR_INVALID_HANDLE;
  if (later(start->at, end->at) > sim_now()) return CUDA_ERROR_NOT_READY;
  *ms = (float)((double)(int64_t)(end->at - start->at) / 1e6);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuEventElapsedTime);
  return sim_leave(&c, elapsed(ms, start, end));
}

#if CUDA_VERSION >= 12080
CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end) {
  return cuEventElapsedTime(ms, start, end);
}
#endif

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER_STREAM(c, CBID_cuStreamBeginCapture_v2, stream);
  return sim_leave(&c, sim_begin_capture(stream, mode));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER_STREAM(c, CBID_cuStreamEndCapture, stream);
  return sim_leave(&c, sim_end_capture(stream, graph));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  ENTER_STREAM(c, CBID_cuStreamIsCapturing, stream);
  *status = stream->capture;
  return sim_leave(&c, sim_implicit_capture(stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  TRY(check_started());
  if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  CUstreamCaptureMode previous = sim_thread()->capture_mode;
  sim_thread()->capture_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  (void)flags;
  TRY(check_context());
  call c = sim_enter(0, CBID_cuGraphInstantiateWithFlags);
  if (!graph) return sim_leave(&c, CUDA_ERROR_INVALID_VALUE);
  *exec = (CUgraphExec)sim_instantiate(graph);
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  ENTER_STREAM(c, CBID_cuGraphLaunch, stream);
  return sim_leave(&c, exec ? sim_launch_graph(&c, (CUgraph)exec, stream) : CUDA_ERROR_INVALID_VALUE);
}

CUresult cuGraphDestroy(CUgraph graph) {
  TRY(check_started());
  if (!graph) return CUDA_ERROR_INVALID_VALUE;
  sim_free_graph(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec) { return cuGraphDestroy((CUgraph)exec); }
