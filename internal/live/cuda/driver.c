//go:build linux && cgo

#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>

enum { ERROR_NOT_INITIALIZED = 3, ERROR_NOT_FOUND = 500 };

static void *library;

#define DEFINE(name, parameters, arguments)                                                        \
  static CUresult(*driver_##name) parameters;                                                      \
  CUresult otelgpu_##name parameters {                                                             \
    if (!__atomic_load_n(&library, __ATOMIC_ACQUIRE)) return ERROR_NOT_INITIALIZED;                \
    return driver_##name ? driver_##name arguments : ERROR_NOT_FOUND;                              \
  }
CUDA_FUNCTIONS(DEFINE)

int otelgpu_cuda_load(char *error, size_t size) {
  void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    snprintf(error, size, "%s", dlerror());
    return 0;
  }
#define LOOK_UP(name, parameters, arguments)                                                       \
  driver_##name = (CUresult(*) parameters)dlsym(handle, #name);
  CUDA_FUNCTIONS(LOOK_UP)
  __atomic_store_n(&library, handle, __ATOMIC_RELEASE);
  return 1;
}

CUresult otelgpu_cuda_launch(CUfunction f, const uint32_t *grid, const uint32_t *block, CUstream s,
                             uint64_t *values, size_t n) {
  void *params[CUDA_MAX_ARGUMENTS] = {0};
  for (size_t i = 0; i < n; i++) params[i] = &values[i];
  return otelgpu_cuLaunchKernel(f, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0, s,
                                params, NULL);
}
