// Settings, counters, clocks, per-thread state and the report of broken rules.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "sim.h"

#define SIM_INITIAL(name, initial) initial,
#define SIM_NAME(name, initial) #name,
_Atomic int64_t sim_values[VALUE_COUNT] = {SIM_SETTINGS(SIM_INITIAL) SIM_COUNTERS(SIM_INITIAL)};
static const char *const value_names[] = {SIM_SETTINGS(SIM_NAME) SIM_COUNTERS(SIM_NAME)};

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
uint32_t sim_pid;
int sim_truth_file = -1;
atomic_bool sim_forked, sim_driver_usable;

static pthread_key_t thread_key;
static uint64_t wall_offset;
static char violations_path[4096];

static int value_index(const char *name) {
  for (int i = 0; i < VALUE_COUNT; i++)
    if (strcmp(name, value_names[i]) == 0) return i;
  fprintf(stderr, "cudasim: there is no setting or counter named \"%s\"\n", name);
  abort();
}

int64_t cudasim_get(const char *name) { return sim_values[value_index(name)]; }

void cudasim_set(const char *name, int64_t value) {
  int i = value_index(name);
  if (i == VALUE_fatal_error && value) sim_report_fatal_error();
  pthread_mutex_lock(&sim_lock);
  if (i == VALUE_rival && !value != !GET(rival)) sim_set_rival(value);
  sim_values[i] = value;
  pthread_mutex_unlock(&sim_lock);
}

static uint64_t read_clock(clockid_t clock) {
  struct timespec ts;
  clock_gettime(clock, &ts);
  return (uint64_t)ts.tv_sec * 1000000000 + (uint64_t)ts.tv_nsec;
}

uint64_t sim_now(void) { return read_clock(CLOCK_MONOTONIC); }
uint64_t sim_thread_cpu(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
uint64_t sim_wall_time(uint64_t t) { return t + wall_offset; }

uint64_t sim_cupti_time(uint64_t t) {
  if (GET(rival_clock)) return t / 1000 * (uint64_t)GET(rival_clock);
  return (GET(raw_clock) ? t : sim_wall_time(t)) + (uint64_t)GET(clock_step);
}

void sim_sleep_until(uint64_t t) {
  struct timespec ts = {.tv_sec = (time_t)(t / 1000000000), .tv_nsec = (long)(t % 1000000000)};
  while (t > sim_now() && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ts, NULL) == EINTR) {
  }
}

// The thread can lose the CPU between two readings, so keep the tightest of several.
static void measure_wall_offset(void) {
  uint64_t tightest = UINT64_MAX;
  for (int i = 0; i < 8; i++) {
    uint64_t before = sim_now(), wall = read_clock(CLOCK_REALTIME), gap = sim_now() - before;
    if (gap < tightest) {
      tightest = gap;
      wall_offset = wall - before - gap / 2;
    }
  }
}

static void *or_abort(void *p) {
  if (p) return p;
  fputs("cudasim: out of memory\n", stderr);
  abort();
}

void *sim_calloc(size_t size) { return or_abort(calloc(1, size)); }

// Makes room for one more element.
void *sim_grow(void *array, size_t len, size_t *cap, size_t element) {
  if (len < *cap) return array;
  *cap = *cap ? *cap * 2 : 16;
  return or_abort(realloc(array, *cap * element));
}

_Thread_local thread *sim_self;

thread *sim_new_thread(void) {
  sim_self = sim_calloc(sizeof *sim_self);
  sim_self->tid = (uint32_t)syscall(SYS_gettid);
  pthread_setspecific(thread_key, sim_self);
  return sim_self;
}

static void end_thread(void *arg) {
  thread *t = arg;
  sim_self = NULL;
  pthread_mutex_lock(&sim_lock);
  sim_release_lanes(t);
  pthread_mutex_unlock(&sim_lock);
  for (int kind = 0; kind < EXTERNAL_KINDS; kind++) free(t->external[kind].ids);
  free(t);
}

// The report goes to a file as well, so that a test sees it from any descendant process.
void sim_violation(const char *format, ...) {
  if (ADD(violations, 1) >= 20) return;
  char message[400];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  dprintf(STDERR_FILENO, "cudasim: rule broken: %s\n", message);
  int fd = open(violations_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return;
  dprintf(fd, "%s\n", message);
  close(fd);
}

const char *cudasim_intern(const char *name) {
  enum { BUCKETS = 4096 };
  static struct entry { struct entry *next; char name[]; } *table[BUCKETS];
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (!name) return NULL;
  uint32_t hash = 0;
  for (const char *p = name; *p; p++) hash = hash * 31 + (unsigned char)*p;

  pthread_mutex_lock(&lock);
  struct entry **link = &table[hash % BUCKETS];
  while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
  if (!*link) {
    *link = sim_calloc(sizeof **link + strlen(name) + 1);
    strcpy((*link)->name, name);
  }
  const char *interned = (*link)->name;
  pthread_mutex_unlock(&lock);
  return interned;
}

// CUDASIM_SETTINGS is a list such as "devices=2,shuffle=4".
static void read_settings(const char *list) {
  char name[64];
  long long value;
  for (int used; sscanf(list, " %63[^=]=%lld%n", name, &value, &used) == 2;) {
    cudasim_set(name, value);
    list += used + (list[used] == ',');
  }
  if (*list) {
    fprintf(stderr, "cudasim: CUDASIM_SETTINGS wants name=number, not \"%s\"\n", list);
    abort();
  }
}

// CUDA works in a child only if the parent has not used it.
static void mark_forked(void) {
  sim_forked = sim_driver_usable;
  sim_pid = (uint32_t)getpid();
}

__attribute__((constructor)) static void start(void) {
  sim_pid = (uint32_t)getpid();
  measure_wall_offset();
  pthread_key_create(&thread_key, end_thread);
  pthread_atfork(NULL, NULL, mark_forked);
  const char *path = getenv("CUDASIM_VIOLATIONS"), *settings = getenv("CUDASIM_SETTINGS");
  if (path) snprintf(violations_path, sizeof violations_path, "%s", path);
  if (settings) read_settings(settings);
  const char *truth = getenv("CUDASIM_TRUTH");
  if (truth) sim_truth_file = open(truth, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  SET(per_thread_buffers, GET(api_version) >= 130000);
  if (!GET(driver_version))
    SET(driver_version, GET(api_version) >= 130000 && CUDA_VERSION < 13000 ? 13000 : CUDA_VERSION);
}
