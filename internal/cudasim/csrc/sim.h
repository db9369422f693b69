// What the simulator's libraries share. libcudasim.so holds all the state;
// libcuda.so.1, libcupti.so.N and libnvidia-ml.so.1 are its faces.
//
// No thread plays the GPU. An operation's times are fixed when it is launched, and
// it has finished once the clock passes its end. Times are CLOCK_MONOTONIC until
// they are written to a record. Unless it says otherwise, a function wants sim_lock held.
#ifndef SIM_H
#define SIM_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cudasim.h"
#include "nvidia.h"

// settings.go documents these.
#define SIM_SETTINGS(X)                                                                            \
  X(api_version, CUPTI_API_VERSION) X(driver_version, 0) X(devices, 1) X(stub_driver, 0)           \
  X(compute_slots, 4) X(kernel_ns, 10000) X(block_ns, 100) X(launch_api, 0) X(keep_truth, 0)       \
  X(shuffle, 0) X(seed, 1) X(drop_every, 0) X(drop_call_every, 0) X(zero_every, 0)                 \
  X(invert_every, 0) X(early_every, 0) X(unknown_kind, 0) X(clock_step, 0) X(raw_clock, 0)         \
  X(next_correlation_id, 1) X(taken, 0) X(rival, 0) X(hang, 0) X(refused_kind, 0)              \
  X(subscribe_error, 0) X(init_ns, 0) X(late_buffers_ns, 0) X(late_times, 0) X(rival_clock, 0)     \
  X(dropped_query_fails, 0) X(fatal_error, 0) X(mig, 0) X(refuse_unfinished, 0)

#define SIM_COUNTERS(X)                                                                            \
  X(kernels, 0) X(copies, 0) X(memsets, 0) X(busy_ns, 0) X(calls, 0) X(recorded, 0)                \
  X(delivered, 0) X(dropped, 0) X(zeroed, 0) X(inverted, 0) X(early, 0) X(unfinished, 0)           \
  X(stranded, 0) X(stolen, 0) X(misattributed, 0) X(buffers_requested, 0)                          \
  X(buffers_completed, 0) X(flushes, 0) X(forced_flushes, 0) X(pushes, 0) X(pops, 0) X(hung, 0)    \
  X(enabled_kinds, 0) X(per_thread_buffers, 0) X(violations, 0) X(cpu_ns, 0)                       \
  X(calls_after_fatal, 0)

#define SIM_INDEX(name, initial) VALUE_##name,
enum { SIM_SETTINGS(SIM_INDEX) SIM_COUNTERS(SIM_INDEX) VALUE_COUNT };
extern _Atomic int64_t sim_values[VALUE_COUNT];
#define GET(name) atomic_load_explicit(&sim_values[VALUE_##name], memory_order_relaxed)
#define SET(name, v) atomic_store_explicit(&sim_values[VALUE_##name], v, memory_order_relaxed)
#define ADD(name, n) atomic_fetch_add_explicit(&sim_values[VALUE_##name], n, memory_order_relaxed)

enum { LAUNCH_RUNTIME, LAUNCH_DRIVER, LAUNCH_NESTED, LAUNCH_INTERNAL };
enum { MAX_CONTEXT_DEPTH = 16 };
enum { MAX_DEVICES = 16, MAX_SLOTS = 64, MAX_LANES = 8, EXTERNAL_KINDS = 6, MAX_CBID = 1024 };
enum { STATE_DOMAIN = 6, FATAL_ERROR_CBID = 1 }; // The headers of 12.1 lack them.
enum { DEFAULT_STREAM = 7, UNKNOWN_KIND = 9999, MULTIPROCESSORS = 80, CAPABILITY_MAJOR = 8 };
#define DEVICE_NAME "Simulated GPU (otelgpu)"
#define DEVICE_MEMORY (16ull << 30)

// state.c. None of these needs the lock.

typedef struct buffer buffer;
typedef struct { uint64_t *ids; size_t depth, cap; } id_stack;

typedef struct {
  uint32_t tid;
  id_stack external[EXTERNAL_KINDS];
  CUcontext contexts[MAX_CONTEXT_DEPTH];
  int context_depth;
  CUstreamCaptureMode capture_mode;
  buffer *lanes[MAX_LANES];
  bool in_request, in_completion, in_injection;
  uint32_t waited_in; // the id of its latest call that waited for the GPU
  uint64_t callback_cpu_ns;
} thread;

extern pthread_mutex_t sim_lock;
extern uint32_t sim_pid;
extern int sim_truth_file; // -1 unless CUDASIM_TRUTH names one
extern atomic_bool sim_forked, sim_driver_usable;

// Inlined, since a benchmark of a scope cannot take the simulator's time out of its own.
extern _Thread_local thread *sim_self __attribute__((tls_model("initial-exec")));
thread *sim_new_thread(void);
static inline thread *sim_thread(void) { return sim_self ? sim_self : sim_new_thread(); }

uint64_t sim_now(void);
uint64_t sim_thread_cpu(void);
uint64_t sim_wall_time(uint64_t t);
uint64_t sim_cupti_time(uint64_t t);
void sim_sleep_until(uint64_t t);
void *sim_calloc(size_t size);
void *sim_grow(void *array, size_t len, size_t *cap, size_t element);
void sim_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

// gpu.c

// An operation, with what only the driver API can say about it.
typedef struct {
  cudasim_op op;
  void *dst;
  const void *src;
  uint32_t value, shared_memory;
  bool pinned;
} work;

struct CUgraph_st {
  uint32_t id;
  work *nodes;
  size_t len, cap;
  bool traced_whole;
};

struct CUstream_st {
  CUstream next;
  CUcontext context;
  uint32_t id;
  bool blocking;
  uint64_t free_at;
  CUstreamCaptureStatus capture;
  CUstreamCaptureMode capture_mode;
  uint32_t capture_tid;
  CUgraph graph;
};

// A device and its primary context.
struct CUctx_st {
  uint32_t ordinal, physical, id; // id is 0 until the context is made
  uint64_t compute[MAX_SLOTS], copy_in, copy_out, idle_at;
  CUstream streams;
};

// An API call in progress.
typedef struct {
  thread *thread;
  uint32_t id, runtime_cbid, driver_cbid;
  bool internal;
  uint64_t start;
} call;

// One run of an operation.
typedef struct {
  const work *work;
  CUstream stream;
  uint64_t start, end;
  uint32_t correlation_id, graph_id, node;
} run;

extern struct CUctx_st sim_devices[MAX_DEVICES];
extern int sim_device_count; // visible ones
extern atomic_bool sim_started;
extern _Atomic(cudasim_compute) sim_compute;

CUresult sim_init(void); // without the lock
void sim_uuid(uint32_t physical, CUuuid *uuid);
CUcontext sim_context(uint32_t ordinal);
CUstream sim_stream(CUcontext context, uint32_t id);
CUstream sim_new_stream(CUcontext context, bool blocking);
CUresult sim_submit(const call *c, CUstream stream, const work *w);
void sim_add_node(CUgraph graph, const work *w);
CUgraph sim_instantiate(CUgraph graph);
void sim_free_graph(CUgraph graph);
CUresult sim_launch_graph(const call *c, CUgraph graph, CUstream stream);
void sim_wait(const call *c, uint32_t type, CUcontext context, CUstream stream, uint64_t until);

// capture.c

CUresult sim_begin_capture(CUstream stream, CUstreamCaptureMode mode);
CUresult sim_end_capture(CUstream stream, CUgraph *graph);
CUresult sim_invalidate(CUstream stream, CUresult result, const char *by);
CUstream sim_implicit_capture(CUstream stream);
CUresult sim_check_unsafe(const char *api);
CUresult sim_check_stream_idle(CUstream stream, const char *api);
CUresult sim_check_context_idle(CUcontext context, const char *api);

// memory.c

CUresult sim_alloc(const call *c, CUcontext context, uint32_t kind, size_t bytes, void **address);
CUresult sim_free(const call *c, uint32_t kind, void *address);
uint32_t sim_memory_kind(const void *address, size_t bytes);
uint64_t sim_memory_used(CUcontext context);

// records.c

typedef struct {
  bool subscribed, refused, system_thread_ids, zeroed_buffers;
  bool kernels_were_stopped, kernels_ran_alone;
  bool muted_driver[MAX_CBID], muted_runtime[MAX_CBID];
  CUpti_BuffersCallbackRequestFunc request;
  CUpti_BuffersCallbackCompleteFunc complete;
  CUpti_CallbackFunc notify; // the subscriber's
  bool state_domain_enabled;
  size_t dropped;
} cupti_state;
extern cupti_state sim_cupti;

static inline bool sim_enabled(uint32_t kind) { return (uint64_t)GET(enabled_kinds) >> kind & 1; }

// sim_enter takes the lock, and sim_leave releases it and returns result.
call sim_enter(uint32_t runtime_cbid, uint32_t driver_cbid);
CUresult sim_leave(const call *c, CUresult result);
size_t sim_record_size(uint32_t kind); // needs no lock; 0 if the kind is unknown
bool sim_is_operation(uint32_t kind);
void sim_report_fatal_error(void); // without the lock
void sim_record_run(const call *c, const run *r);
void sim_record_graph(const call *c, const run *r);
void sim_record_sync(const call *c, uint32_t type, CUcontext context, CUstream stream);
void sim_record_memory(const call *c, uint32_t type, CUcontext context, uint32_t kind,
                       const void *address, size_t bytes);
void sim_record_devices(void);
void sim_record_context(CUcontext context);
void sim_record_stream(CUstream stream);

// buffers.c

// Returns zeroed room for a record that is finished at ready_at, or NULL if it is dropped.
void *sim_reserve(thread *t, uint32_t kind, uint64_t ready_at);
// Has an operation's times written to its record, which sim_reserve has just returned,
// once it has finished. Its end lies right after its start.
void sim_write_times_later(void *start_field, uint64_t start, uint64_t end, uint64_t ready_at);
void sim_release_lanes(thread *t);
void sim_set_rival(bool active);
void sim_flush(bool forced); // without the lock

#endif
