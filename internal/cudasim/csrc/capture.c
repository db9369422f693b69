// Stream capture, and the calls that spoil it.
#include "sim.h"

static int open_captures;

CUresult sim_begin_capture(CUstream stream, CUstreamCaptureMode mode) {
  if (stream->id == DEFAULT_STREAM) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  stream->capture_mode = mode;
  stream->capture_tid = sim_thread()->tid;
  stream->graph = sim_calloc(sizeof *stream->graph);
  open_captures++;
  return CUDA_SUCCESS;
}

CUresult sim_end_capture(CUstream stream, CUgraph *graph) {
  *graph = NULL;
  if (!stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      stream->capture_tid != sim_thread()->tid)
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  if (stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE)
    *graph = stream->graph;
  else
    sim_free_graph(stream->graph);
  stream->graph = NULL;
  stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
  open_captures--;
  return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult sim_invalidate(CUstream stream, CUresult result, const char *by) {
  if (stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    sim_violation("%s invalidated the capture of stream %u", by, stream->id);
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  }
  return result;
}

// The default stream waits for every blocking stream, so it cannot be used while one
// of them is capturing. Returns that stream, or NULL.
CUstream sim_implicit_capture(CUstream stream) {
  if (!open_captures || stream->id != DEFAULT_STREAM) return NULL;
  CUstream s = stream->context->streams;
  while (s && !(s->blocking && s->capture)) s = s->next;
  return s;
}

static bool forbids_unsafe_calls(CUstream s, const thread *t) {
  if (!s->capture || t->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (s->capture_tid == t->tid) return s->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return s->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         t->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

// For calls that wait, query or allocate: the capture modes decide whether they may run.
CUresult sim_check_unsafe(const char *api) {
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; open_captures && i < sim_device_count; i++)
    for (CUstream s = sim_devices[i].streams; s; s = s->next)
      if (forbids_unsafe_calls(s, sim_thread()))
        result = sim_invalidate(s, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, api);
  return result;
}

// No mode allows waiting for, or querying, a stream that is capturing.
CUresult sim_check_stream_idle(CUstream stream, const char *api) {
  CUstream captured = sim_implicit_capture(stream);
  if (captured) return sim_invalidate(captured, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, api);
  if (stream->capture) return sim_invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, api);
  return sim_check_unsafe(api);
}

CUresult sim_check_context_idle(CUcontext context, const char *api) {
  CUresult result = sim_check_unsafe(api);
  for (CUstream s = context->streams; s; s = s->next)
    if (s->capture) result = sim_invalidate(s, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, api);
  return result;
}
