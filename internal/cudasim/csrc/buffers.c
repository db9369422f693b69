// Activity buffers: asked for on the application's thread, and given back by a
// worker once full and finished, or by a flush.
#include <signal.h>

#include "sim.h"

// The times of an operation, which its record gets once it has finished.
typedef struct { void *field; uint64_t times[2], ready_at; } unwritten_times;

struct buffer {
  buffer *next;
  buffer **lane; // the slot through which it is being filled; NULL once it is closed
  uint8_t *data;
  size_t size, used, records, max_records;
  uint64_t ready_at;
  uint64_t due_at; // when a forced flush that has returned is to deliver it, or 0
  unwritten_times *unwritten;
  size_t unwritten_len, unwritten_cap;
  int64_t operations;
  bool rivals, has_unknown;
};

enum { RIVAL_BUFFER_SIZE = 1 << 16, POLL_NS = 2000000 };

static buffer *outstanding, **outstanding_end = &outstanding;
static buffer *shared_lanes[MAX_LANES], *last_reserved;
static void wake_worker(void);
static bool rival_has_callbacks(void);

// Held while buffers are given back, so that a flush ends after all that it covers.
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t buffer_closed = PTHREAD_COND_INITIALIZER;
static size_t closed_count;

static uint32_t random_below(uint32_t n) {
  static _Atomic uint64_t draws;
  uint64_t x = (++draws + ((uint64_t)GET(seed) << 40)) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9;
  return (uint32_t)(x >> 32) % n;
}

static uint32_t kind_at(const uint8_t *record) { return ((const CUpti_Activity *)record)->kind; }

static size_t stride(uint32_t kind) { return kind == UNKNOWN_KIND ? 64 : sim_record_size(kind); }

static void shuffle_records(buffer *b) {
  uint8_t *copy = memcpy(sim_calloc(b->used + 1), b->data, b->used), *out = b->data;
  size_t *offsets = NULL, n = 0, cap = 0;
  for (size_t at = 0; at < b->used; at += stride(kind_at(copy + at))) {
    offsets = sim_grow(offsets, n, &cap, sizeof *offsets);
    offsets[n++] = at;
  }
  while (n > 0) {
    size_t pick = random_below((uint32_t)n);
    const uint8_t *record = copy + offsets[pick];
    offsets[pick] = offsets[--n];
    out = mempcpy(out, record, stride(kind_at(record)));
  }
  free(offsets);
  free(copy);
}

// Counts the operations that no reader can reach.
static int64_t count_stranded(buffer *b) {
  int64_t stranded = 0;
  bool reachable = true;
  for (size_t at = 0; at < b->used; at += stride(kind_at(b->data + at))) {
    uint32_t kind = kind_at(b->data + at);
    if (kind == UNKNOWN_KIND) reachable = false;
    stranded += !reachable && sim_is_operation(kind);
  }
  return stranded;
}

void sim_write_times_later(void *start_field, uint64_t start, uint64_t end, uint64_t ready_at) {
  buffer *b = last_reserved;
  b->unwritten = sim_grow(b->unwritten, b->unwritten_len, &b->unwritten_cap, sizeof *b->unwritten);
  b->unwritten[b->unwritten_len++] = (unwritten_times){start_field, {start, end}, ready_at};
}

static void write_finished_times(buffer *b, uint64_t now) {
  size_t kept = 0;
  for (size_t i = 0; i < b->unwritten_len; i++) {
    if (b->unwritten[i].ready_at <= now)
      memcpy(b->unwritten[i].field, b->unwritten[i].times, sizeof b->unwritten[i].times);
    else
      b->unwritten[kept++] = b->unwritten[i];
  }
  b->unwritten_len = kept;
}

static void give_back(thread *t, buffer *b, CUpti_BuffersCallbackCompleteFunc complete) {
  write_finished_times(b, b->due_at ? b->due_at - (uint64_t)GET(late_buffers_ns) : sim_now());
  if (b->rivals || !complete) {
    ADD(stolen, b->operations);
    if (b->rivals) free(b->data);
    return;
  }
  if (GET(shuffle)) shuffle_records(b);
  int64_t stranded = b->has_unknown ? count_stranded(b) : 0;
  ADD(unfinished, (int64_t)b->unwritten_len);
  uint64_t cpu = sim_thread_cpu();
  t->in_completion = true;
  complete(NULL, 0, b->data, b->size, b->used);
  t->in_completion = false;
  t->callback_cpu_ns += sim_thread_cpu() - cpu;
  ADD(stranded, stranded);
  ADD(delivered, b->operations - stranded);
  ADD(buffers_completed, 1);
}

static void close_buffer(buffer *b) {
  if (!b->lane) return;
  *b->lane = NULL;
  b->lane = NULL;
  closed_count++;
}

typedef enum { CLOSED_AND_FINISHED, FINISHED, EVERY } selection;

// Returns whether CUPTI keeps a buffer for now.
static bool keep(buffer *b, selection which, uint64_t now) {
  if (which == EVERY && !b->due_at && GET(late_buffers_ns)) {
    close_buffer(b);
    b->due_at = now + (uint64_t)GET(late_buffers_ns);
    wake_worker();
  }
  if (b->due_at) return b->due_at > now;
  if (which == FINISHED && b->ready_at > now && !GET(late_times)) write_finished_times(b, now);
  return which != EVERY && (b->ready_at > now || (which == CLOSED_AND_FINISHED && b->lane));
}

static buffer *take(selection which) {
  uint64_t now = sim_now();
  buffer *taken = NULL, **taken_end = &taken, **link = &outstanding;
  while (*link) {
    buffer *b = *link;
    if (keep(b, which, now)) {
      link = &b->next;
      continue;
    }
    close_buffer(b);
    closed_count--;
    *link = b->next;
    if (GET(shuffle) && taken && random_below(2)) {
      b->next = taken;
      taken = b;
    } else {
      b->next = NULL;
      *taken_end = b;
      taken_end = &b->next;
    }
  }
  outstanding_end = link;
  return taken;
}

static void deliver(selection which) {
  thread *t = sim_thread();
  pthread_mutex_lock(&delivery_lock);
  uint64_t cpu = sim_thread_cpu() - t->callback_cpu_ns;
  pthread_mutex_lock(&sim_lock);
  buffer *b = take(which);
  CUpti_BuffersCallbackCompleteFunc complete = rival_has_callbacks() ? NULL : sim_cupti.complete;
  pthread_mutex_unlock(&sim_lock);
  while (b) {
    buffer *next = b->next;
    give_back(t, b, complete);
    free(b->unwritten);
    free(b);
    b = next;
  }
  ADD(cpu_ns, (int64_t)(sim_thread_cpu() - t->callback_cpu_ns - cpu));
  pthread_mutex_unlock(&delivery_lock);
}

void sim_flush(bool forced) { deliver(forced ? EVERY : FINISHED); }

static void *worker(void *unused) {
  for (;;) {
    pthread_mutex_lock(&sim_lock);
    while (closed_count == 0) pthread_cond_wait(&buffer_closed, &sim_lock);
    pthread_mutex_unlock(&sim_lock);
    if (!GET(hang)) deliver(CLOSED_AND_FINISHED);
    sim_sleep_until(sim_now() + POLL_NS);
  }
  return unused;
}

static void wake_worker(void) {
  static bool started;
  if (!started) {
    started = true;
    // The application's signals are not for this thread.
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_t id;
    if (pthread_create(&id, NULL, worker, NULL) != 0) abort();
    pthread_detach(id);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
  }
  pthread_cond_signal(&buffer_closed);
}

static void rival_request(uint8_t **data, size_t *size, size_t *max_records) {
  *data = memset(sim_calloc(RIVAL_BUFFER_SIZE), 0xff, RIVAL_BUFFER_SIZE); // It does not clear them.
  *size = RIVAL_BUFFER_SIZE;
  *max_records = 0;
}

static bool rival_has_callbacks(void) { return sim_cupti.request == rival_request; }

// The rival acts as the PyTorch profiler does: it registers its callbacks with no
// subscription, keeps them when it stops, and then disables the activity kinds.
void sim_set_rival(bool active) {
  if (active)
    sim_cupti.request = rival_request;
  else
    SET(enabled_kinds, 0);
}

static bool all_zero(const uint8_t *data, size_t size) {
  return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

// As in CUPTI, the callback runs under the lock.
static buffer *request_buffer(thread *t) {
  uint8_t *data = NULL;
  size_t size = 0, max_records = 0;
  uint64_t cpu = sim_thread_cpu();
  t->in_request = true;
  sim_cupti.request(&data, &size, &max_records);
  t->in_request = false;
  t->callback_cpu_ns += sim_thread_cpu() - cpu;

  if (!data || size == 0) {
    if (GET(api_version) < 27)
      sim_violation("a buffer request was declined, which can crash CUPTI before API 27");
    return NULL;
  }
  if ((uintptr_t)data % 8 != 0) {
    sim_violation("a buffer is not aligned to 8 bytes");
    return NULL;
  }
  if (!sim_cupti.zeroed_buffers)
    memset(data, 0, size);
  else if (!all_zero(data, size))
    sim_violation("a buffer is not zeroed, though attribute 5 promised that it would be");

  buffer *b = sim_calloc(sizeof *b);
  *b = (buffer){.data = data, .size = size, .max_records = max_records, .rivals = rival_has_callbacks()};
  if (!b->rivals) ADD(buffers_requested, 1);
  *outstanding_end = b;
  outstanding_end = &b->next;
  return b;
}

// Shuffling fills several buffers at once, so that a call's records part ways, and yet
// each record is in a buffer that was handed out by the time its call returned.
static buffer **choose_lane(thread *t) {
  buffer **lanes = GET(per_thread_buffers) ? t->lanes : shared_lanes;
  int64_t n = GET(shuffle);
  return n > 1 ? &lanes[random_below(n < MAX_LANES ? (uint32_t)n : MAX_LANES)] : lanes;
}

void *sim_reserve(thread *t, uint32_t kind, uint64_t ready_at) {
  size_t size = stride(kind);
  buffer **lane = choose_lane(t), *b = *lane;
  if (b && (b->size - b->used < size || (b->max_records && b->records == b->max_records))) {
    close_buffer(b);
    wake_worker();
    b = NULL;
  }
  if (!b && sim_cupti.request && (b = request_buffer(t))) {
    b->lane = lane;
    *lane = b;
  }
  if (!b || b->size - b->used < size) {
    sim_cupti.dropped++;
    ADD(dropped, 1);
    return NULL;
  }
  CUpti_Activity *record = (CUpti_Activity *)(b->data + b->used);
  record->kind = kind;
  b->used += size;
  b->records++;
  last_reserved = b;
  b->ready_at = later(b->ready_at, ready_at);
  b->has_unknown |= kind == UNKNOWN_KIND;
  if (sim_is_operation(kind)) {
    b->operations++;
    ADD(recorded, 1);
  }
  return record;
}

void sim_release_lanes(thread *t) {
  for (int i = 0; i < MAX_LANES; i++) {
    if (!t->lanes[i]) continue;
    close_buffer(t->lanes[i]);
    wake_worker();
  }
}
