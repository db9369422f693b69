// Writes activity records, with the faults that the settings ask for.
#include "sim.h"

cupti_state sim_cupti;

#define KIND(name) CUPTI_ACTIVITY_KIND_##name
#define NOT_APPLICABLE 0xFFFFFFFFu

size_t sim_record_size(uint32_t kind) {
  switch (kind) {
  case KIND(CONCURRENT_KERNEL): return sizeof(kernel_record);
  case KIND(MEMCPY): return sizeof(copy_record);
  case KIND(MEMCPY2): return sizeof(peer_record);
  case KIND(MEMSET): return sizeof(memset_record);
  case KIND(GRAPH_TRACE): return sizeof(graph_record);
  case KIND(DRIVER):
  case KIND(RUNTIME):
  case KIND(INTERNAL_LAUNCH_API): return sizeof(call_record);
  case KIND(EXTERNAL_CORRELATION): return sizeof(external_record);
  case KIND(SYNCHRONIZATION): return sizeof(sync_record);
  case KIND(MEMORY2): return sizeof(memory_record);
  case KIND(DEVICE): return sizeof(device_record);
  case KIND(CONTEXT): return sizeof(context_record);
  case KIND(STREAM): return sizeof(stream_record);
  default: return 0;
  }
}

bool sim_is_operation(uint32_t kind) {
  return kind == KIND(CONCURRENT_KERNEL) || kind == KIND(MEMCPY) || kind == KIND(MEMCPY2) ||
         kind == KIND(MEMSET) || kind == KIND(GRAPH_TRACE);
}

// As in CUPTI 12.2 and later, the subscriber hears of it first, if it has asked to.
void sim_report_fatal_error(void) {
  struct { CUptiResult result; const char *message; } data = {CUPTI_ERROR_UNKNOWN, "simulated fatal error"};
  pthread_mutex_lock(&sim_lock);
  CUpti_CallbackFunc notify = sim_cupti.subscribed && sim_cupti.state_domain_enabled ? sim_cupti.notify : NULL;
  pthread_mutex_unlock(&sim_lock);
  if (notify) notify(NULL, (CUpti_CallbackDomain)STATE_DOMAIN, FATAL_ERROR_CBID, &data);
  SET(enabled_kinds, 0);
}

static void *reserve_if_enabled(thread *t, uint32_t kind) {
  return sim_enabled(kind) ? sim_reserve(t, kind, 0) : NULL;
}

// Is this the nth of every n? The count starts when the setting is turned on.
static bool due(int64_t every, int64_t *count) {
  if (every <= 0) {
    *count = 0;
    return false;
  }
  return ++*count % every == 0;
}

static void drop(void) {
  sim_cupti.dropped++;
  ADD(dropped, 1);
}

call sim_enter(uint32_t runtime_cbid, uint32_t driver_cbid) {
  call c = {sim_thread(), 0, runtime_cbid, driver_cbid, false, 0};
  pthread_mutex_lock(&sim_lock);
  c.start = sim_now(); // under the lock, so that a busy machine cannot make a quick call late
  c.id = (uint32_t)GET(next_correlation_id);
  if (c.id == 0) c.id = 1; // 0 means unknown
  SET(next_correlation_id, (uint32_t)(c.id + 1));
  ADD(calls, 1);
  return c;
}

static void record_external_ids(const call *c) {
  for (uint32_t kind = 0; kind < EXTERNAL_KINDS; kind++) {
    size_t depth = c->thread->external[kind].depth;
    external_record *r = depth ? reserve_if_enabled(c->thread, KIND(EXTERNAL_CORRELATION)) : NULL;
    if (!r) continue;
    r->externalKind = kind;
    r->externalId = c->thread->external[kind].ids[depth - 1];
    r->correlationId = c->id;
  }
}

// A slow call gets a span of its own, so a busy machine must not make one of a quick call.
static uint64_t end_of(const call *c) {
  enum { LONGEST_QUICK_CALL_NS = 500000 };
  uint64_t now = sim_now(), latest = c->start + LONGEST_QUICK_CALL_NS;
  return c->thread->waited_in == c->id || now < latest ? now : latest;
}

static void record_call(const call *c, uint32_t kind, uint32_t cbid, bool muted, CUresult result) {
  static int64_t calls;
  if (!sim_enabled(kind)) return;
  if (!muted || GET(api_version) < 26) record_external_ids(c);
  if (muted) return;
  if (due(GET(drop_call_every), &calls)) return drop();
  call_record *r = sim_reserve(c->thread, kind, 0);
  if (!r) return;
  r->cbid = cbid;
  r->start = sim_cupti_time(c->start);
  r->end = sim_cupti_time(end_of(c));
  r->processId = sim_pid;
  r->threadId = sim_cupti.system_thread_ids ? c->thread->tid : (uint32_t)pthread_self();
  r->correlationId = c->id;
  r->returnValue = result;
}

CUresult sim_leave(const call *c, CUresult result) {
  if (c->internal) record_call(c, KIND(INTERNAL_LAUNCH_API), 0, false, result);
  if (c->driver_cbid) {
    call inner = *c;
    inner.start += c->runtime_cbid != 0; // it begins within the runtime's call
    record_call(&inner, KIND(DRIVER), c->driver_cbid, sim_cupti.muted_driver[c->driver_cbid], result);
  }
  if (c->runtime_cbid)
    record_call(c, KIND(RUNTIME), c->runtime_cbid, sim_cupti.muted_runtime[c->runtime_cbid], result);
  pthread_mutex_unlock(&sim_lock);
  return result;
}

typedef struct { uint64_t start, end; } interval;

// An operation gets at most one fault.
static interval reported_times(const call *c, const run *r) {
  static int64_t zero_count, invert_count, early_count;
  bool zero = due(GET(zero_every), &zero_count), invert = due(GET(invert_every), &invert_count),
       early = due(GET(early_every), &early_count);
  uint64_t start = sim_cupti_time(r->start), duration = r->end - r->start;
  if (zero) {
    ADD(zeroed, 1);
    return (interval){0, 0};
  }
  if (invert) {
    ADD(inverted, 1);
    return (interval){start + later(duration, 1), start};
  }
  if (early) {
    ADD(early, 1);
    start = sim_cupti_time(c->start) - 50000;
  }
  return (interval){start, start + duration};
}

static void *reserve_operation(const call *c, const run *r, uint32_t kind) {
  static int64_t operations;
  if (!sim_enabled(kind)) return NULL;
  if (GET(unknown_kind) > 0) {
    ADD(unknown_kind, -1);
    sim_reserve(c->thread, UNKNOWN_KIND, 0);
  }
  if (!due(GET(drop_every), &operations)) return sim_reserve(c->thread, kind, r->end);
  drop();
  return NULL;
}

// The records of operations share these names, but not their offsets.
#define FILL_RUN(record, c, r)                                                                     \
  do {                                                                                             \
    interval times = reported_times(c, r);                                                         \
    sim_write_times_later((uint8_t *)record + offsetof(__typeof__(*record), start), times.start,   \
                          times.end, r->end);                                                      \
    record->deviceId = r->stream->context->ordinal;                                                \
    record->contextId = r->stream->context->id;                                                    \
    record->streamId = r->stream->id;                                                              \
    record->correlationId = r->correlation_id;                                                     \
    record->graphId = r->graph_id;                                                                 \
  } while (0)

static uint64_t node_id(const run *r) { return (uint64_t)r->graph_id << 32 | r->node; }

static void record_kernel(const call *c, const run *r) {
  if (sim_enabled(KIND(CONCURRENT_KERNEL)) &&
      !(sim_enabled(KIND(MEMCPY)) && sim_enabled(KIND(MEMSET))))
    sim_cupti.kernels_ran_alone = true;
  kernel_record *k = reserve_operation(c, r, KIND(CONCURRENT_KERNEL));
  if (!k) return;
  const cudasim_op *op = &r->work->op;
  FILL_RUN(k, c, r);
  k->graphNodeId = node_id(r);
  k->name = op->name;
  k->gridId = GET(kernels);
  k->registersPerThread = 32;
  k->dynamicSharedMemory = (int32_t)r->work->shared_memory;
  k->gridX = (int32_t)later(op->grid[0], 1);
  k->gridY = (int32_t)later(op->grid[1], 1);
  k->gridZ = (int32_t)later(op->grid[2], 1);
  k->blockX = (int32_t)later(op->block[0], 1);
  k->blockY = (int32_t)later(op->block[1], 1);
  k->blockZ = (int32_t)later(op->block[2], 1);
}

static void record_copy(const call *c, const run *r, uint8_t kind, bool from_host, bool to_host) {
  copy_record *m = reserve_operation(c, r, KIND(MEMCPY));
  if (!m) return;
  uint8_t host =
      r->work->pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  FILL_RUN(m, c, r);
  m->graphNodeId = node_id(r);
  m->bytes = r->work->op.bytes;
  m->copyKind = kind;
  m->srcKind = from_host ? host : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  m->dstKind = to_host ? host : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
#if CUPTI_API_VERSION >= 26
  m->copyCount = 1;
#endif
}

static void record_peer_copy(const call *c, const run *r) {
  peer_record *m = reserve_operation(c, r, KIND(MEMCPY2));
  if (!m) return;
  CUcontext from = r->stream->context;
  CUcontext to = &sim_devices[(from->ordinal + 1) % (uint32_t)sim_device_count];
  FILL_RUN(m, c, r);
  m->graphNodeId = node_id(r);
  m->bytes = r->work->op.bytes;
  m->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  m->srcKind = m->dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  m->srcDeviceId = from->ordinal;
  m->srcContextId = from->id;
  m->dstDeviceId = to->ordinal;
  m->dstContextId = to->id;
}

static void record_memset(const call *c, const run *r) {
  memset_record *m = reserve_operation(c, r, KIND(MEMSET));
  if (!m) return;
  FILL_RUN(m, c, r);
  m->graphNodeId = node_id(r);
  m->bytes = r->work->op.bytes;
  m->value = r->work->value;
  m->memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

void sim_record_run(const call *c, const run *r) {
  switch (r->work->op.kind) {
  case CUDASIM_KERNEL: record_kernel(c, r); break;
  case CUDASIM_COPY_HTOD: record_copy(c, r, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, true, false); break;
  case CUDASIM_COPY_DTOH: record_copy(c, r, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, false, true); break;
  case CUDASIM_COPY_DTOD: record_copy(c, r, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, false, false); break;
  case CUDASIM_COPY_HTOH: record_copy(c, r, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, true, true); break;
  case CUDASIM_COPY_PEER: record_peer_copy(c, r); break;
  case CUDASIM_MEMSET: record_memset(c, r); break;
  }
}

void sim_record_graph(const call *c, const run *r) {
  graph_record *g = reserve_operation(c, r, KIND(GRAPH_TRACE));
  if (g) FILL_RUN(g, c, r);
}

void sim_record_sync(const call *c, uint32_t type, CUcontext context, CUstream stream) {
  sync_record *r = reserve_if_enabled(c->thread, KIND(SYNCHRONIZATION));
  if (!r) return;
  r->type = type;
  r->start = sim_cupti_time(c->start);
  r->end = sim_cupti_time(sim_now());
  r->correlationId = c->id;
  r->contextId = context->id;
  r->streamId = stream ? stream->id : NOT_APPLICABLE;
  r->cudaEventId = NOT_APPLICABLE;
}

void sim_record_memory(const call *c, uint32_t type, CUcontext context, uint32_t kind,
                       const void *address, size_t bytes) {
  memory_record *r = reserve_if_enabled(c->thread, KIND(MEMORY2));
  if (!r) return;
  r->memoryOperationType = type;
  r->memoryKind = kind;
  r->correlationId = c->id;
  r->address = (uintptr_t)address;
  r->bytes = bytes;
  r->timestamp = sim_cupti_time(sim_now());
  r->processId = sim_pid;
  r->deviceId = context->ordinal;
  r->contextId = context->id;
  r->streamId = CUPTI_API_VERSION >= 130200 ? 0 : NOT_APPLICABLE;
}

// A hidden GPU has no ordinal. It gets its physical index, which may be a visible
// GPU's ordinal too, so a reader must heed isCudaVisible.
void sim_record_devices(void) {
  for (uint32_t physical = 0; physical < GET(devices) && physical < MAX_DEVICES; physical++) {
    device_record *r = reserve_if_enabled(sim_thread(), KIND(DEVICE));
    if (!r) return;
    CUuuid uuid;
    sim_uuid(physical, &uuid);
    r->uuid = uuid;
    r->id = physical;
    r->name = DEVICE_NAME;
    r->globalMemorySize = DEVICE_MEMORY;
    r->numMultiprocessors = MULTIPROCESSORS;
    r->computeCapabilityMajor = CAPABILITY_MAJOR;
    for (int i = 0; i < sim_device_count; i++) {
      if (sim_devices[i].physical != physical) continue;
      r->id = (uint32_t)i;
      r->isCudaVisible = 1;
    }
  }
}

void sim_record_context(CUcontext context) {
  context_record *r = reserve_if_enabled(sim_thread(), KIND(CONTEXT));
  if (!r) return;
  r->contextId = context->id;
  r->deviceId = context->ordinal;
  r->nullStreamId = DEFAULT_STREAM;
}

void sim_record_stream(CUstream stream) {
  stream_record *r = reserve_if_enabled(sim_thread(), KIND(STREAM));
  if (!r) return;
  r->contextId = stream->context->id;
  r->streamId = stream->id;
}
