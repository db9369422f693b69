// libcuda: starting the driver, devices, contexts and modules. libcuda_work.c has the rest.
#include "libcuda.h"

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : sim_init(); }

CUresult cuDriverGetVersion(int *version) {
  if (GET(stub_driver)) return CUDA_ERROR_STUB_LIBRARY;
  if (!version) return CUDA_ERROR_INVALID_VALUE;
  sim_driver_usable = true;
  *version = (int)GET(driver_version);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_SUCCESS ? "CUDA_SUCCESS" : NULL;
#define MATCH_ERROR(n, value) if (error == value && !strncmp(#n, "CUDA_ERROR", 10)) *name = #n;
  SIM_CONSTANTS(MATCH_ERROR)
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  CUresult result = cuGetErrorName(error, text);
  if (!result) *text = "reported by the simulated driver";
  return result;
}

static CUresult check_device(CUdevice device) {
  TRY(check_started());
  return device >= 0 && device < sim_device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  TRY(check_started());
  *count = sim_device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  TRY(check_device(ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice device) {
  TRY(check_device(device));
  if (len <= 0) return CUDA_ERROR_INVALID_VALUE;
  snprintf(name, (size_t)len, "%s", DEVICE_NAME);
  return CUDA_SUCCESS;
}

// The first version gives the GPU's own UUID, even for a MIG instance.
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  TRY(check_device(device));
  sim_uuid(sim_devices[device].physical, uuid);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  TRY(cuDeviceGetUuid(uuid, device));
  if (GET(mig)) uuid->bytes[14] = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  TRY(check_device(device));
  *bytes = DEVICE_MEMORY;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  TRY(check_device(device));
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = MULTIPROCESSORS; return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = CAPABILITY_MAJOR; return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; return CUDA_SUCCESS;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  TRY(check_device(device));
  pthread_mutex_lock(&sim_lock);
  *context = sim_context((uint32_t)device);
  pthread_mutex_unlock(&sim_lock);
  return CUDA_SUCCESS;
}

// A context lasts as long as the process.
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return check_device(device); }

CUresult cuCtxGetCurrent(CUcontext *context) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuCtxGetCurrent);
  *context = current_context();
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuCtxSetCurrent);
  if (c.thread->context_depth > 0) c.thread->context_depth--;
  if (context) c.thread->contexts[c.thread->context_depth++] = context;
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  TRY(check_started());
  call c = sim_enter(0, CBID_cuCtxPushCurrent_v2);
  if (!context || c.thread->context_depth == MAX_CONTEXT_DEPTH)
    return sim_leave(&c, CUDA_ERROR_INVALID_VALUE);
  c.thread->contexts[c.thread->context_depth++] = context;
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuCtxPopCurrent_v2);
  if (context) *context = current_context();
  c.thread->context_depth--;
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuCtxGetDevice(CUdevice *device) {
  TRY(check_context());
  *device = (CUdevice)current_context()->ordinal;
  return CUDA_SUCCESS;
}

// Every GPU can reach every other.
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  TRY(check_context());
  return peer && peer != current_context() && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Allocations take none of it.
CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  TRY(check_context());
  *available = *total = DEVICE_MEMORY;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  TRY(check_context());
  CUcontext context = current_context();
  call c = sim_enter(0, CBID_cuCtxSynchronize);
  CUresult result = sim_check_context_idle(context, __func__);
  if (!result)
    sim_wait(&c, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, context, NULL,
             context->idle_at);
  return sim_leave(&c, result);
}

// A module is its PTX text, and a function is its interned name.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  TRY(check_context());
  call c = sim_enter(0, CBID_cuModuleLoadData);
  if (!strstr(image, ".version") || !strstr(image, ".target"))
    return sim_leave(&c, CUDA_ERROR_INVALID_PTX);
  *module = (CUmodule)strcpy(sim_calloc(strlen(image) + 1), image);
  return sim_leave(&c, CUDA_SUCCESS);
}

CUresult cuModuleUnload(CUmodule module) {
  TRY(check_context());
  free(module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  TRY(check_context());
  if (!module) return CUDA_ERROR_INVALID_HANDLE;
  size_t len = strlen(name);
  for (const char *p = (const char *)module; (p = strstr(p, ".entry"));) {
    p += strlen(".entry");
    p += strspn(p, " \t\r\n");
    if (strcspn(p, "({ \t\r\n") == len && strncmp(p, name, len) == 0) {
      *function = (CUfunction)cudasim_intern(name);
      return CUDA_SUCCESS;
    }
  }
  return CUDA_ERROR_NOT_FOUND;
}
