// Devices, streams and engines: decides when each operation runs.
#include <dlfcn.h>
#include <inttypes.h>

#include "sim.h"

enum { LAUNCH_LATENCY_NS = 5000, FIRST_CREATED_STREAM = 13 };

struct CUctx_st sim_devices[MAX_DEVICES];
int sim_device_count;
atomic_bool sim_started;
_Atomic(cudasim_compute) sim_compute;

static cudasim_truth *truth;
static size_t truth_len, truth_cap;
static uint32_t previous_launch_id;

// GPU N has the UUID GPU-5130000N-0000-0000-0000-00000000000N.
void sim_uuid(uint32_t physical, CUuuid *uuid) {
  *uuid = (CUuuid){{0x51, 0x30, 0, (char)physical}};
  uuid->bytes[15] = (char)physical;
}

// Returns the GPU that an entry of CUDA_VISIBLE_DEVICES names, or -1.
static long named_device(const char *entry) {
  char *end;
  bool uuid = strncmp(entry, "GPU-", 4) == 0;
  long physical = uuid ? strtol(entry + 4, &end, 16) - 0x51300000 : strtol(entry, &end, 10);
  return end != entry && physical >= 0 && physical < GET(devices) ? physical : -1;
}

static void add_device(long physical) {
  if (sim_device_count == MAX_DEVICES) return;
  sim_devices[sim_device_count].ordinal = (uint32_t)sim_device_count;
  sim_devices[sim_device_count++].physical = (uint32_t)physical;
}

// As in the driver, the list ends at its first invalid entry.
static void find_devices(void) {
  const char *entry = getenv("CUDA_VISIBLE_DEVICES");
  if (!entry)
    for (long i = 0; i < GET(devices); i++) add_device(i);
  while (entry && named_device(entry) >= 0) {
    add_device(named_device(entry));
    if ((entry = strchr(entry, ','))) entry++;
  }
}

// The driver says nothing when this fails. We do, to spare a test's author the search.
static void load_injection(void) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  if (!path || !*path) return;
  void *library = dlopen(path, RTLD_NOW);
  int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
  if (!initialize) {
    fprintf(stderr, "cudasim: CUDA_INJECTION64_PATH: %s\n", dlerror());
    return;
  }
  sim_thread()->in_injection = true;
  initialize();
  sim_thread()->in_injection = false;
}

static void start_driver(void) {
  sim_driver_usable = true;
  load_injection();
  sim_sleep_until(sim_now() + (uint64_t)GET(init_ns));
  pthread_mutex_lock(&sim_lock);
  find_devices();
  if (sim_device_count > 0) {
    sim_started = true;
    sim_record_devices();
  }
  pthread_mutex_unlock(&sim_lock);
}

CUresult sim_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  thread *t = sim_thread();
  if (GET(stub_driver)) return CUDA_ERROR_STUB_LIBRARY;
  if (sim_forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (t->in_injection || t->in_request || t->in_completion) {
    sim_violation("CUDA was called from %s",
                  t->in_injection ? "InitializeInjection" : "a buffer callback");
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  pthread_once(&once, start_driver);
  return sim_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUcontext sim_context(uint32_t ordinal) {
  static uint32_t contexts;
  if (ordinal >= (uint32_t)sim_device_count) return NULL;
  CUcontext context = &sim_devices[ordinal];
  if (!context->id) {
    context->id = ++contexts;
    sim_record_context(context);
  }
  return context;
}

static CUstream find_stream(CUcontext context, uint32_t id) {
  CUstream s = context->streams;
  while (s && s->id != id) s = s->next;
  return s;
}

CUstream sim_stream(CUcontext context, uint32_t id) {
  if (!context) return NULL;
  if (id == 0) id = DEFAULT_STREAM;
  CUstream s = find_stream(context, id);
  if (s) return s;
  s = sim_calloc(sizeof *s);
  *s = (struct CUstream_st){.next = context->streams, .context = context, .id = id};
  context->streams = s;
  sim_record_stream(s);
  return s;
}

CUstream sim_new_stream(CUcontext context, bool blocking) {
  static uint32_t id = FIRST_CREATED_STREAM;
  while (find_stream(context, id)) id++;
  CUstream s = sim_stream(context, id++);
  s->blocking = blocking;
  return s;
}

// Returns the time at which the engine that will run this kind of operation is free.
static uint64_t *engine_for(CUcontext context, uint32_t kind) {
  if (kind == CUDASIM_COPY_HTOD) return &context->copy_in;
  if (kind != CUDASIM_KERNEL && kind != CUDASIM_MEMSET) return &context->copy_out;
  uint64_t *soonest = context->compute;
  for (int64_t i = 1, slots = GET(compute_slots); i < slots && i < MAX_SLOTS; i++)
    if (context->compute[i] < *soonest) soonest = &context->compute[i];
  return soonest;
}

static void keep_truth(const call *c, const run *r) {
  const id_stack *stack = &c->thread->external[CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2];
  uint64_t external_id = stack->depth ? stack->ids[stack->depth - 1] : 0;
  truth = sim_grow(truth, truth_len, &truth_cap, sizeof *truth);
  cudasim_truth *t = &truth[truth_len++];
  *t = (cudasim_truth){r->work->op, sim_wall_time(c->start), sim_wall_time(r->start),
                       sim_wall_time(r->end), external_id, c->id, c->thread->tid};
  t->op.device = r->stream->context->ordinal;
  t->op.stream = r->stream->id;
}

// ReadTruth in truth.go parses these lines.
static void write_truth(const call *c, const run *r) {
  const cudasim_op *op = &r->work->op;
  dprintf(sim_truth_file, "%u %u %u %" PRIu64 " %" PRIu64 " %" PRIu64 "\t%s\n", op->kind, c->id,
          c->thread->tid, sim_wall_time(c->start), sim_wall_time(r->start), sim_wall_time(r->end),
          op->name ? op->name : "");
}

size_t cudasim_read_truth(cudasim_truth *out, size_t max) {
  pthread_mutex_lock(&sim_lock);
  size_t len = truth_len;
  if (len && max) memcpy(out, truth, (len < max ? len : max) * sizeof *out);
  pthread_mutex_unlock(&sim_lock);
  return len;
}

// Memory changes at once, in the order of launch, which is also each stream's order.
static run schedule(const call *c, CUstream stream, const work *w, uint64_t not_before) {
  uint64_t *engine = engine_for(stream->context, w->op.kind);
  run r = {.work = w, .stream = stream, .correlation_id = c->id};
  r.start = later(later(c->start + LAUNCH_LATENCY_NS, not_before), later(stream->free_at, *engine));
  r.end = *engine = stream->free_at = r.start + w->op.duration_ns;
  stream->context->idle_at = later(stream->context->idle_at, r.end);

  if (w->op.kind == CUDASIM_KERNEL) {
    ADD(kernels, 1);
  } else if (w->op.kind == CUDASIM_MEMSET) {
    ADD(memsets, 1);
    if (w->dst) memset(w->dst, (int)w->value, w->op.bytes);
  } else {
    ADD(copies, 1);
    if (w->dst) memmove(w->dst, w->src, w->op.bytes);
  }
  ADD(busy_ns, (int64_t)w->op.duration_ns);
  if (GET(keep_truth)) keep_truth(c, &r);
  if (sim_truth_file >= 0) write_truth(c, &r);
  return r;
}

CUresult sim_submit(const call *c, CUstream stream, const work *w) {
  CUstream captured = sim_implicit_capture(stream);
  if (captured)
    return sim_invalidate(captured, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "work on the default stream");
  if (stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    work node = *w;
    node.op.stream = 0;
    sim_add_node(stream->graph, &node);
    return CUDA_SUCCESS;
  }
  run r = schedule(c, stream, w, 0);
  sim_record_run(c, &r);
  previous_launch_id = c->id;
  return CUDA_SUCCESS;
}

void sim_add_node(CUgraph graph, const work *w) {
  graph->nodes = sim_grow(graph->nodes, graph->len, &graph->cap, sizeof *w);
  graph->nodes[graph->len++] = *w;
}

CUgraph sim_instantiate(CUgraph graph) {
  static uint32_t graphs;
  CUgraph exec = sim_calloc(sizeof *exec);
  exec->id = ++graphs;
  exec->traced_whole = sim_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  for (size_t i = 0; i < graph->len; i++) sim_add_node(exec, &graph->nodes[i]);
  return exec;
}

void sim_free_graph(CUgraph graph) {
  free(graph->nodes);
  free(graph);
}

CUresult sim_launch_graph(const call *c, CUgraph graph, CUstream stream) {
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  bool whole = sim_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  // NVIDIA says only that the id can be wrong. The most harmful one is another launch's.
  bool misattributed = sim_cupti.kernels_were_stopped && GET(api_version) < 130101 &&
                       sim_enabled(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  uint32_t id = misattributed ? previous_launch_id : c->id;
  uint64_t not_before = stream->free_at;
  run all = {.stream = stream, .start = UINT64_MAX, .correlation_id = id, .graph_id = graph->id};
  for (size_t i = 0; i < graph->len; i++) {
    const work *w = &graph->nodes[i];
    CUstream branch = w->op.stream ? sim_stream(stream->context, w->op.stream) : stream;
    run r = schedule(c, branch, w, not_before);
    r.correlation_id = id;
    r.graph_id = graph->id;
    r.node = (uint32_t)i;
    if (!whole) sim_record_run(c, &r);
    if (r.start < all.start) all.start = r.start;
    all.end = later(all.end, r.end);
  }
  if (whole && graph->traced_whole && graph->len) sim_record_graph(c, &all);
  if (misattributed) ADD(misattributed, (int64_t)graph->len);
  stream->free_at = later(stream->free_at, all.end);
  previous_launch_id = c->id;
  return CUDA_SUCCESS;
}

// Releases the lock while it waits.
void sim_wait(const call *c, uint32_t type, CUcontext context, CUstream stream, uint64_t until) {
  c->thread->waited_in = c->id;
  pthread_mutex_unlock(&sim_lock);
  sim_sleep_until(until);
  pthread_mutex_lock(&sim_lock);
  sim_record_sync(c, type, context, stream);
}
