// libnvidia-ml.so.1: as much of NVML as package nvmlmetrics reads. Like the real one it
// shows every GPU, whatever CUDA_VISIBLE_DEVICES says. Unlike it, it knows only of this
// process's work and memory. The GPUs are healthy, and their sensors are made up.
#include "sim.h"

enum { SUCCESS, INVALID_ARGUMENT = 2, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
enum { IDLE_MILLIWATTS = 60000, BUSY_MILLIWATTS = 250000 };

typedef unsigned long long u64;
typedef const char *device; // points into gpus

static const char gpus[MAX_DEVICES];

static uint32_t physical(device d) { return (uint32_t)(d - gpus); }

// NULL if the GPU is hidden from CUDA, or CUDA has not started.
static CUcontext context_of(device d) {
  for (int i = 0; i < sim_device_count; i++)
    if (sim_devices[i].physical == physical(d)) return &sim_devices[i];
  return NULL;
}

static bool is_busy(device d) {
  pthread_mutex_lock(&sim_lock);
  bool busy = context_of(d) && context_of(d)->idle_at > sim_now();
  pthread_mutex_unlock(&sim_lock);
  return busy;
}

static int put_text(char *to, unsigned size, const char *text) {
  return (unsigned)snprintf(to, size, "%s", text) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlInit_v2(void) { return GET(stub_driver) ? DRIVER_NOT_LOADED : SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return code ? "simulated NVML error" : "Success"; }
int nvmlSystemGetDriverVersion(char *to, unsigned size) { return put_text(to, size, "simulated"); }

int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = GET(devices) < MAX_DEVICES ? (unsigned)GET(devices) : MAX_DEVICES;
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *d) {
  if (index >= GET(devices) || index >= MAX_DEVICES) return INVALID_ARGUMENT;
  *d = &gpus[index];
  return SUCCESS;
}

int nvmlDeviceGetUUID(device d, char *to, unsigned size) {
  CUuuid uuid;
  sim_uuid(physical(d), &uuid);
  char text[48] = "GPU", *end = text + 3;
  for (int i = 0; i < 16; i++) {
    bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    end += sprintf(end, "%s%02x", dash ? "-" : "", (unsigned char)uuid.bytes[i]);
  }
  return put_text(to, size, text);
}

int nvmlDeviceGetName(device d, char *to, unsigned size) {
  return d ? put_text(to, size, DEVICE_NAME) : INVALID_ARGUMENT;
}

typedef struct { u64 total, free, used; } memory;

int nvmlDeviceGetMemoryInfo(device d, memory *m) {
  pthread_mutex_lock(&sim_lock);
  u64 used = sim_memory_used(context_of(d));
  pthread_mutex_unlock(&sim_lock);
  *m = (memory){DEVICE_MEMORY, used < DEVICE_MEMORY ? DEVICE_MEMORY - used : 0, used};
  return SUCCESS;
}

typedef struct { unsigned gpu, memory; } utilization;
typedef struct { u64 reference_us, violation_ns; } violation;

// A function whose last parameter receives value. The others choose among sensors that all read the same.
#define READING(name, value, ...)                                                                  \
  int nvmlDeviceGet##name(device d, __VA_ARGS__ *out) {                                            \
    if (!d || !out) return INVALID_ARGUMENT;                                                       \
    *out = value;                                                                                  \
    return SUCCESS;                                                                                \
  }
#define CHOICE int choice __attribute__((unused))
#define SECOND_CHOICE int second __attribute__((unused))

READING(UtilizationRates, (utilization){.gpu = is_busy(d) ? 100 : 0}, utilization)
READING(PowerUsage, is_busy(d) ? BUSY_MILLIWATTS : IDLE_MILLIWATTS, unsigned)
READING(EnforcedPowerLimit, 300000, unsigned)
READING(TotalEnergyConsumption, sim_now() / 1000000000 * IDLE_MILLIWATTS, u64)
READING(Temperature, 45, CHOICE, unsigned)
READING(ClockInfo, 1400, CHOICE, unsigned)
READING(CurrentClocksEventReasons, 0, u64)
READING(ViolationStatus, (violation){.reference_us = sim_now() / 1000}, CHOICE, violation)
READING(TotalEccErrors, 0, CHOICE, SECOND_CHOICE, u64)
READING(PcieReplayCounter, 0, unsigned)
