// A stand-in for NVML with one GPU, and no counter but its temperature.
#include <stdio.h>

static int gpu;

static int put(char *to, unsigned size, const char *text) {
    snprintf(to, size, "%s", text);
    return 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return code ? "error" : "success"; }
int nvmlSystemGetDriverVersion(char *to, unsigned size) { return put(to, size, "1.0"); }
int nvmlDeviceGetUUID(void *device, char *to, unsigned size) { return device != &gpu || put(to, size, "GPU-bare"); }
int nvmlDeviceGetName(void *device, char *to, unsigned size) { return device != &gpu || put(to, size, "Bare"); }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 1;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    *device = &gpu;
    return index != 0;
}

int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *celsius) {
    *celsius = 55;
    return device != &gpu || sensor != 0;
}
