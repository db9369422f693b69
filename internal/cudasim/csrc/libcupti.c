// libcupti: the activity API, and the rules that its callers must keep.
#include "sim.h"

#define KIND(name) CUPTI_ACTIVITY_KIND_##name

enum { ATTR_PER_THREAD_BUFFERS = 9, KIND_LIMIT = 63 };

// Returns an error, having reported it, where the real library would crash or hang.
static CUptiResult check_process(const char *api) {
  if (sim_forked) {
    sim_violation("%s was called in a forked child, where CUPTI hangs", api);
    return CUPTI_ERROR_UNKNOWN;
  }
  if (!sim_driver_usable) {
    sim_violation("%s was called before the driver was known to work, which crashes CUPTI 13.2", api);
    return CUPTI_ERROR_UNKNOWN;
  }
  if (GET(fatal_error)) {
    ADD(calls_after_fatal, 1);
    return CUPTI_ERROR_NOT_INITIALIZED;
  }
  return CUPTI_SUCCESS;
}

// For functions that need a GPU and CUPTI's lock.
static CUptiResult check_session(const char *api) {
  CUptiResult result = check_process(api);
  if (result) return result;
  if (sim_thread()->in_request) {
    sim_violation("%s was called from the buffer request callback, which holds CUPTI's lock", api);
    return CUPTI_ERROR_UNKNOWN;
  }
  bool cuda13 = GET(api_version) >= 130000;
  if (GET(devices) == 0) return cuda13 ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_NOT_INITIALIZED;
  if (GET(driver_version) < (cuda13 ? 13000 : 12000)) return CUPTI_ERROR_NOT_INITIALIZED;
  return CUPTI_SUCCESS;
}

#define REQUIRE(check)                                                                             \
  do {                                                                                             \
    CUptiResult failed = check(__func__);                                                          \
    if (failed) return failed;                                                                     \
  } while (0)

static void hang_if_asked(void) {
  if (!GET(hang)) return;
  ADD(hung, 1);
  while (GET(hang)) sim_sleep_until(sim_now() + 2000000);
  ADD(hung, -1);
}

static CUptiResult unlock(CUptiResult result) {
  pthread_mutex_unlock(&sim_lock);
  return result;
}

static void require_subscription(const char *api) {
  if (!sim_cupti.subscribed)
    sim_violation("%s was called %s, which takes CUPTI from its owner", api,
                  sim_cupti.refused ? "after cuptiSubscribe failed" : "without cuptiSubscribe");
}

CUptiResult cuptiGetVersion(uint32_t *version) {
  REQUIRE(check_process);
  if (!version) return CUPTI_ERROR_INVALID_PARAMETER;
  *version = (uint32_t)GET(api_version);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
  REQUIRE(check_process);
  if (!timestamp) return CUPTI_ERROR_INVALID_PARAMETER;
  *timestamp = sim_cupti_time(sim_now());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str) {
  REQUIRE(check_process);
  if (!str) return CUPTI_ERROR_INVALID_PARAMETER;
  *str = result == CUPTI_SUCCESS ? "CUPTI_SUCCESS" : NULL;
#define MATCH_ERROR(name, value) if (result == value && !strncmp(#name, "CUPTI_ERROR", 11)) *str = #name;
  SIM_CONSTANTS(MATCH_ERROR)
  return *str ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

// Ids that the simulator never uses get a placeholder, so that a caller can list them all.
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name) {
#define NAME_ENTRY(name, id) [id] = #name,
  static const char *const driver[800] = {SIM_DRIVER_CALLS(NAME_ENTRY)};
  static const char *const runtime[500] = {SIM_RUNTIME_CALLS(NAME_ENTRY)};
  REQUIRE(check_process);
  if (!name || cbid == 0) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid < sizeof driver / sizeof *driver)
    *name = driver[cbid] ? driver[cbid] : "cuNotSimulated";
  else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && cbid < sizeof runtime / sizeof *runtime)
    *name = runtime[cbid] ? runtime[cbid] : "cudaNotSimulated_v3020";
  else
    return CUPTI_ERROR_INVALID_PARAMETER;
  return CUPTI_SUCCESS;
}

// The subscriber hears only of fatal errors: the simulator has no other callbacks.
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata) {
  (void)userdata;
  REQUIRE(check_session);
  if (GET(subscribe_error)) return (CUptiResult)GET(subscribe_error);
  if (!subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
  hang_if_asked();
  pthread_mutex_lock(&sim_lock);
  sim_cupti.refused = GET(taken) || sim_cupti.subscribed;
  if (sim_cupti.refused) return unlock(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
  sim_cupti.subscribed = true;
  sim_cupti.notify = callback;
  sim_cupti.state_domain_enabled = false;
  *subscriber = (CUpti_SubscriberHandle)&sim_cupti;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain) {
  REQUIRE(check_session);
  if (subscriber != (CUpti_SubscriberHandle)&sim_cupti || (uint32_t)domain != STATE_DOMAIN || GET(api_version) < 20)
    return CUPTI_ERROR_INVALID_PARAMETER;
  pthread_mutex_lock(&sim_lock);
  sim_cupti.state_domain_enabled = enable;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  REQUIRE(check_session);
  hang_if_asked();
  pthread_mutex_lock(&sim_lock);
  if (!sim_cupti.subscribed || subscriber != (CUpti_SubscriberHandle)&sim_cupti)
    return unlock(CUPTI_ERROR_INVALID_PARAMETER);
  sim_cupti.subscribed = false;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  REQUIRE(check_session);
  if (!request || !complete) return CUPTI_ERROR_INVALID_PARAMETER;
  pthread_mutex_lock(&sim_lock);
  require_subscription(__func__);
  sim_cupti.request = request;
  sim_cupti.complete = complete;
  return unlock(CUPTI_SUCCESS);
}

static void dump_existing(CUpti_ActivityKind kind) {
  if (!sim_started) return;
  if (kind == KIND(DEVICE)) sim_record_devices();
  for (int i = 0; i < sim_device_count; i++) {
    if (kind == KIND(CONTEXT) && sim_devices[i].id) sim_record_context(&sim_devices[i]);
    for (CUstream s = sim_devices[i].streams; s && kind == KIND(STREAM); s = s->next)
      sim_record_stream(s);
  }
}

static CUptiResult enable(const char *api, CUpti_ActivityKind kind, bool dump) {
  if (kind == 0 || (uint32_t)kind >= KIND_LIMIT) return CUPTI_ERROR_INVALID_KIND;
  if (kind == GET(refused_kind)) return CUPTI_ERROR_NOT_COMPATIBLE;
  if (kind == KIND(KERNEL)) {
    sim_violation("the KERNEL kind was enabled, which serialises the GPU");
    return CUPTI_ERROR_NOT_COMPATIBLE;
  }
  hang_if_asked();
  pthread_mutex_lock(&sim_lock);
  require_subscription(api);
  if (dump && !sim_cupti.request) sim_violation("%s was called before buffers were registered", api);
  if (dump && !sim_started) sim_violation("%s was called before the driver had started", api);
  SET(enabled_kinds, GET(enabled_kinds) | INT64_C(1) << kind);
  if (kind == KIND(DRIVER)) memset(sim_cupti.muted_driver, 0, sizeof sim_cupti.muted_driver);
  if (kind == KIND(RUNTIME)) memset(sim_cupti.muted_runtime, 0, sizeof sim_cupti.muted_runtime);
  if (dump) dump_existing(kind);
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  REQUIRE(check_session);
  return enable(__func__, kind, false);
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  REQUIRE(check_session);
  return enable(__func__, kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  REQUIRE(check_session);
  if (kind == 0 || (uint32_t)kind >= KIND_LIMIT) return CUPTI_ERROR_INVALID_KIND;
  hang_if_asked();
  pthread_mutex_lock(&sim_lock);
  if (sim_cupti.refused) require_subscription(__func__);
  if (kind == KIND(CONCURRENT_KERNEL) && sim_enabled(kind)) {
    if (GET(api_version) == 130000)
      sim_violation("CONCURRENT_KERNEL was disabled, which can deadlock CUPTI 13.0.0");
    sim_cupti.kernels_were_stopped = true;
  }
  SET(enabled_kinds, GET(enabled_kinds) & ~(INT64_C(1) << kind));
  return unlock(CUPTI_SUCCESS);
}

#if CUPTI_API_VERSION >= 23
static CUptiResult enable_call(bool *muted, CUpti_CallbackId cbid, uint8_t on) {
  if (cbid == 0 || cbid >= MAX_CBID) return CUPTI_ERROR_INVALID_PARAMETER;
  pthread_mutex_lock(&sim_lock);
  muted[cbid] = !on;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t on) {
  REQUIRE(check_session);
  return enable_call(sim_cupti.muted_driver, cbid, on);
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t on) {
  REQUIRE(check_session);
  return enable_call(sim_cupti.muted_runtime, cbid, on);
}
#endif

// Kinds are enabled one by one, so this waits for a flush to show that the state lasts.
static void check_kernels_have_company(void) {
  if (sim_cupti.kernels_ran_alone && sim_enabled(KIND(CONCURRENT_KERNEL)) &&
      !(sim_enabled(KIND(MEMCPY)) && sim_enabled(KIND(MEMSET))))
    sim_violation("kernels are traced without MEMCPY and MEMSET, which leaks GPU memory in graphs");
  sim_cupti.kernels_ran_alone = false;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  REQUIRE(check_session);
  if (sim_thread()->in_completion) {
    sim_violation("%s was called from a buffer callback", __func__);
    return CUPTI_ERROR_INVALID_OPERATION;
  }
  if (GET(per_thread_buffers) && GET(api_version) < 24)
    sim_violation("per-thread buffers were flushed, which is not thread-safe before 12.6 Update 2");
  hang_if_asked();
  pthread_mutex_lock(&sim_lock);
  if (!sim_cupti.request) return unlock(CUPTI_ERROR_INVALID_OPERATION);
  check_kernels_have_company();
  pthread_mutex_unlock(&sim_lock);
  bool forced = flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  sim_flush(forced);
  ADD(flushes, 1);
  ADD(forced_flushes, forced);
  return CUPTI_SUCCESS;
}

// A period delivers only full buffers, and the worker does that already.
CUptiResult cuptiActivityFlushPeriod(uint32_t time) {
  (void)time;
  return check_session(__func__);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
  REQUIRE(check_process);
  if (!buffer || !record) return CUPTI_ERROR_INVALID_PARAMETER;
  size_t at = *record ? (size_t)((uint8_t *)*record - buffer) + sim_record_size((*record)->kind) : 0;
  if (at + sizeof **record > valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  CUpti_Activity *next = (CUpti_Activity *)(buffer + at);
  size_t size = sim_record_size(next->kind);
  if (size == 0) return GET(api_version) <= 20 ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_INVALID_KIND;
  if (at + size > valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (GET(refuse_unfinished) && next->kind == KIND(CONCURRENT_KERNEL) && !((kernel_record *)next)->end)
    return CUPTI_ERROR_INVALID_KIND;
  *record = next;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
  (void)context, (void)stream;
  REQUIRE(check_session);
  if (!dropped) return CUPTI_ERROR_INVALID_PARAMETER;
  if (GET(dropped_query_fails)) return CUPTI_ERROR_UNKNOWN;
  pthread_mutex_lock(&sim_lock);
  *dropped = sim_cupti.dropped;
  sim_cupti.dropped = 0;
  return unlock(CUPTI_SUCCESS);
}

// The attributes that size device buffers are kept, and change nothing.
static size_t attributes[] = {3200000, 8388608, 250, 25000, 250, 0, 3, 3, 1, 0};

// Returns 0 for an attribute that this version lacks.
static size_t attribute_size(uint32_t attr) {
  if (attr > ATTR_PER_THREAD_BUFFERS) return 0;
  if (attr == ATTR_PER_THREAD_BUFFERS) return GET(api_version) >= 21;
  return attr == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER || attr == 8 ? 1 : sizeof(size_t);
}

static CUptiResult check_attribute(uint32_t attr, const size_t *size, const void *value) {
  if (!size || !value || !attribute_size(attr)) return CUPTI_ERROR_INVALID_PARAMETER;
  return *size < attribute_size(attr) ? CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attr, size_t *size, void *value) {
  REQUIRE(check_session);
  CUptiResult result = check_attribute(attr, size, value);
  if (result) return result;
  pthread_mutex_lock(&sim_lock);
  attributes[ATTR_PER_THREAD_BUFFERS] = (size_t)GET(per_thread_buffers);
  *size = attribute_size(attr);
  memcpy(value, &attributes[attr], *size); // both architectures are little-endian
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *size, void *value) {
  REQUIRE(check_session);
  CUptiResult result = check_attribute(attr, size, value);
  if (result) return result;
  size_t v = 0;
  memcpy(&v, value, attribute_size(attr));
  pthread_mutex_lock(&sim_lock);
  if ((uint32_t)attr == ATTR_PER_THREAD_BUFFERS && !v != !GET(per_thread_buffers)) {
    if (sim_cupti.request) {
      sim_violation("the per-thread buffer attribute was changed after buffers were registered");
      return unlock(CUPTI_ERROR_INVALID_OPERATION);
    }
    SET(per_thread_buffers, v != 0);
  }
  if (attr == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER) sim_cupti.zeroed_buffers = v;
  attributes[attr] = v;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  REQUIRE(check_session);
  if ((uint32_t)type > CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) return CUPTI_ERROR_NOT_SUPPORTED;
  bool system = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  pthread_mutex_lock(&sim_lock);
  if (system != sim_cupti.system_thread_ids && GET(enabled_kinds))
    sim_violation("the thread id type was changed while tracing");
  sim_cupti.system_thread_ids = system;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type) {
  REQUIRE(check_session);
  if (!type) return CUPTI_ERROR_INVALID_PARAMETER;
  pthread_mutex_lock(&sim_lock);
  *type = sim_cupti.system_thread_ids;
  return unlock(CUPTI_SUCCESS);
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t id) {
  REQUIRE(check_session);
  if (kind == 0 || (uint32_t)kind >= EXTERNAL_KINDS) return CUPTI_ERROR_INVALID_PARAMETER;
  id_stack *stack = &sim_thread()->external[kind];
  if (stack->depth == stack->cap) stack->ids = sim_grow(stack->ids, stack->depth, &stack->cap, sizeof id);
  stack->ids[stack->depth++] = id;
  ADD(pushes, 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t *id) {
  REQUIRE(check_session);
  if (kind == 0 || (uint32_t)kind >= EXTERNAL_KINDS) return CUPTI_ERROR_INVALID_PARAMETER;
  id_stack *stack = &sim_thread()->external[kind];
  if (stack->depth == 0) return CUPTI_ERROR_QUEUE_EMPTY;
  stack->depth--;
  if (id) *id = stack->ids[stack->depth];
  ADD(pops, 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  (void)callback;
  sim_violation("a timestamp callback was registered, which can zero or corrupt kernel times");
  return CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiFinalize(void) {
  sim_violation("cuptiFinalize was called, which can crash the process");
  return CUPTI_ERROR_NOT_SUPPORTED;
}
