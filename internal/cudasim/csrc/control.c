// The controls of cudasim.h that play the application. They appear to CUPTI as
// calls to the CUDA runtime, unless launch_api says otherwise.
#include <errno.h>
#include <sys/wait.h>

#include "sim.h"

static const struct { uint32_t runtime, driver; } launch_calls[] = {
    [CUDASIM_KERNEL] = {CBID_cudaLaunchKernel_v7000, CBID_cuLaunchKernel},
    [CUDASIM_COPY_HTOD] = {CBID_cudaMemcpyAsync_v3020, CBID_cuMemcpyHtoDAsync_v2},
    [CUDASIM_COPY_DTOH] = {CBID_cudaMemcpyAsync_v3020, CBID_cuMemcpyDtoHAsync_v2},
    [CUDASIM_COPY_DTOD] = {CBID_cudaMemcpyAsync_v3020, CBID_cuMemcpyDtoDAsync_v2},
    [CUDASIM_COPY_HTOH] = {CBID_cudaMemcpyAsync_v3020, CBID_cuMemcpyAsync},
    [CUDASIM_COPY_PEER] = {CBID_cudaMemcpyPeerAsync_v4000, CBID_cuMemcpyPeerAsync},
    [CUDASIM_MEMSET] = {CBID_cudaMemsetAsync_v3020, CBID_cuMemsetD8Async},
};

static call enter(uint32_t runtime, uint32_t driver) {
  int64_t api = GET(launch_api);
  call c = sim_enter(api == LAUNCH_RUNTIME || api == LAUNCH_NESTED ? runtime : 0,
                     api == LAUNCH_DRIVER || api == LAUNCH_NESTED ? driver : 0);
  c.internal = api == LAUNCH_INTERNAL;
  return c;
}

static uint32_t leave(const call *c, CUresult result) { return sim_leave(c, result) ? 0 : c->id; }

static work to_work(const cudasim_op *op) {
  work w = {.op = *op};
  w.op.name = cudasim_intern(op->name);
  return w;
}

static CUresult submit(const call *c, const work *w) {
  CUstream stream = sim_stream(sim_context(w->op.device), w->op.stream);
  return stream ? sim_submit(c, stream, w) : CUDA_ERROR_INVALID_DEVICE;
}

static bool valid(const cudasim_op *ops, size_t n) {
  for (size_t i = 0; i < n; i++)
    if (ops[i].kind > CUDASIM_MEMSET) return false;
  return true;
}

uint32_t cudasim_launch(const cudasim_op *ops, size_t n) {
  if (sim_init() || !valid(ops, n)) return 0;
  uint32_t kind = n ? ops[0].kind : CUDASIM_KERNEL;
  call c = enter(launch_calls[kind].runtime, launch_calls[kind].driver);
  CUresult result = CUDA_SUCCESS;
  for (size_t i = 0; i < n && !result; i++) {
    work w = to_work(&ops[i]);
    result = submit(&c, &w);
  }
  return leave(&c, result);
}

uint32_t cudasim_kernel(const char *name, uint64_t duration_ns, uint32_t stream) {
  return cudasim_launch(&(cudasim_op){.name = name, .duration_ns = duration_ns, .stream = stream}, 1);
}

typedef struct { const cudasim_op *ops; size_t n; uint32_t id; } errand;

static void *run_errand(void *arg) {
  errand *e = arg;
  e->id = cudasim_launch(e->ops, e->n);
  return NULL;
}

uint32_t cudasim_launch_from_thread(const cudasim_op *ops, size_t n) {
  errand e = {ops, n, 0};
  pthread_t id;
  if (pthread_create(&id, NULL, run_errand, &e) == 0) pthread_join(id, NULL);
  return e.id;
}

void cudasim_bulk(const cudasim_op *op, uint64_t count, uint64_t per_second) {
  // Like a real launch queue, the stream may run only so far ahead. That bounds the buffers.
  enum { BURST = 1024, MAX_AHEAD_NS = 5000000 };
  CUstream stream = cudasim_stream(op->device, op->stream);
  if (!stream || !valid(op, 1)) return;
  thread *t = sim_thread();
  work w = to_work(op);
  uint64_t began = sim_now(), cpu = sim_thread_cpu() - t->callback_cpu_ns;
  uint64_t burst = per_second && per_second / 1000 < BURST ? per_second / 1000 + 1 : BURST;
  for (uint64_t done = 1; done <= count; done++) {
    call c = enter(launch_calls[op->kind].runtime, launch_calls[op->kind].driver);
    CUresult result = sim_submit(&c, stream, &w);
    uint64_t free_at = stream->free_at;
    sim_leave(&c, result);
    if (done % burst != 0) continue;
    uint64_t due = per_second ? began + (uint64_t)((double)done * 1e9 / (double)per_second) : 0;
    sim_sleep_until(later(due, later(free_at, MAX_AHEAD_NS) - MAX_AHEAD_NS));
  }
  ADD(cpu_ns, (int64_t)(sim_thread_cpu() - t->callback_cpu_ns - cpu));
}

void cudasim_launch_each(const cudasim_op *ops, size_t n) {
  if (sim_init() || !valid(ops, n)) return;
  thread *t = sim_thread();
  uint64_t cpu = sim_thread_cpu() - t->callback_cpu_ns;
  for (size_t i = 0; i < n; i++) {
    call c = enter(launch_calls[ops[i].kind].runtime, launch_calls[ops[i].kind].driver);
    sim_leave(&c, submit(&c, &(work){.op = ops[i]}));
  }
  ADD(cpu_ns, (int64_t)(sim_thread_cpu() - t->callback_cpu_ns - cpu));
}

// "cudaGetDevice" matches "cudaGetDevice_v3020".
static bool names_call(const char *api, const char *versioned) {
  size_t n = strlen(api);
  return strncmp(api, versioned, n) == 0 && (!versioned[n] || versioned[n] == '_');
}

uint32_t cudasim_call(const char *api) {
  uint32_t runtime = 0, driver = 0;
#define MATCH_RUNTIME(name, id) if (names_call(api, #name)) runtime = id;
#define MATCH_DRIVER(name, id) if (names_call(api, #name)) driver = id;
  SIM_RUNTIME_CALLS(MATCH_RUNTIME)
  SIM_DRIVER_CALLS(MATCH_DRIVER)
  if (!(runtime || driver) || sim_init()) return 0;
  call c = sim_enter(runtime, driver);
  return leave(&c, CUDA_SUCCESS);
}

void *cudasim_stream(uint32_t device, uint32_t stream) {
  if (sim_init()) return NULL;
  pthread_mutex_lock(&sim_lock);
  CUstream s = sim_stream(sim_context(device), stream);
  pthread_mutex_unlock(&sim_lock);
  return s;
}

// The controls' graphs are never freed. The list tells a leak checker so.
static CUgraph instantiate_and_keep(CUgraph graph) {
  static CUgraph *kept;
  static size_t len, cap;
  kept = sim_grow(kept, len, &cap, sizeof *kept);
  kept[len] = sim_instantiate(graph);
  sim_free_graph(graph);
  return kept[len++];
}

void *cudasim_graph(const cudasim_op *nodes, size_t n) {
  if (sim_init() || !valid(nodes, n)) return NULL;
  CUgraph graph = sim_calloc(sizeof *graph);
  for (size_t i = 0; i < n; i++) {
    work w = to_work(&nodes[i]);
    sim_add_node(graph, &w);
  }
  pthread_mutex_lock(&sim_lock);
  graph = instantiate_and_keep(graph);
  pthread_mutex_unlock(&sim_lock);
  return graph;
}

uint32_t cudasim_graph_launch(void *graph, uint32_t device, uint32_t stream) {
  CUstream s = cudasim_stream(device, stream);
  if (!s || !graph) return 0;
  call c = enter(CBID_cudaGraphLaunch_v10000, CBID_cuGraphLaunch);
  return leave(&c, sim_launch_graph(&c, graph, s));
}

int cudasim_begin_capture(uint32_t device, uint32_t stream) {
  CUstream s = cudasim_stream(device, stream);
  if (!s) return CUDA_ERROR_INVALID_DEVICE;
  call c = sim_enter(0, CBID_cuStreamBeginCapture_v2);
  return (int)sim_leave(&c, sim_begin_capture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

void *cudasim_end_capture(uint32_t device, uint32_t stream) {
  CUstream s = cudasim_stream(device, stream);
  if (!s) return NULL;
  CUgraph graph;
  call c = sim_enter(0, CBID_cuStreamEndCapture);
  CUresult result = sim_end_capture(s, &graph);
  if (graph) graph = instantiate_and_keep(graph);
  sim_leave(&c, result);
  return graph;
}

uint64_t cudasim_alloc(uint32_t device, uint64_t bytes) {
  CUstream s = cudasim_stream(device, 0);
  if (!s) return 0;
  void *address = NULL;
  call c = enter(CBID_cudaMalloc_v3020, CBID_cuMemAlloc_v2);
  sim_leave(&c, sim_alloc(&c, s->context, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, bytes, &address));
  return (uintptr_t)address;
}

int cudasim_free(uint64_t address) {
  if (sim_init()) return CUDA_ERROR_NOT_INITIALIZED;
  call c = enter(CBID_cudaFree_v3020, CBID_cuMemFree_v2);
  return (int)sim_leave(&c, sim_free(&c, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, (void *)address));
}

void cudasim_synchronize(void) {
  if (sim_init()) return;
  call c = enter(CBID_cudaDeviceSynchronize_v3020, CBID_cuCtxSynchronize);
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; i < sim_device_count && !result; i++) {
    CUcontext context = &sim_devices[i];
    if (context->id && !(result = sim_check_context_idle(context, "cudaDeviceSynchronize")))
      sim_wait(&c, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, context, NULL,
               context->idle_at);
  }
  sim_leave(&c, result);
}

void cudasim_set_compute(cudasim_compute compute) { sim_compute = compute; }

int cudasim_fork(void) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    alarm(20); // an exit handler that hangs shows as SIGALRM
    exit(0);
  }
  int status = -1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}
