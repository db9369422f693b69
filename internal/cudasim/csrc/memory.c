// Device and pinned memory. Both are host memory, which costs nothing until it is touched.
#include <sys/mman.h>

#include "sim.h"

typedef struct allocation {
  struct allocation *next;
  CUcontext context;
  uint32_t kind;
  char *address;
  size_t bytes;
} allocation;

static allocation *allocations;

CUresult sim_alloc(const call *c, CUcontext context, uint32_t kind, size_t bytes, void **address) {
  if (!address || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  CUresult result = sim_check_unsafe("an allocation");
  if (result) return result;
  if (bytes > DEVICE_MEMORY) return CUDA_ERROR_OUT_OF_MEMORY;
  void *p = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (p == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  allocation *a = sim_calloc(sizeof *a);
  *a = (allocation){allocations, context, kind, p, bytes};
  allocations = a;
  *address = p;
  sim_record_memory(c, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, context, kind, p, bytes);
  return CUDA_SUCCESS;
}

CUresult sim_free(const call *c, uint32_t kind, void *address) {
  CUresult result = sim_check_unsafe("freeing memory");
  if (result) return result;
  allocation **link = &allocations;
  while (*link && (*link)->address != address) link = &(*link)->next;
  allocation *a = *link;
  if (!a || a->kind != kind) return CUDA_ERROR_INVALID_VALUE;
  *link = a->next;
  sim_record_memory(c, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, a->context, kind, address, a->bytes);
  munmap(address, a->bytes);
  free(a);
  return CUDA_SUCCESS;
}

// A range that no allocation holds whole is pageable.
uint32_t sim_memory_kind(const void *address, size_t bytes) {
  for (allocation *a = allocations; a; a = a->next) {
    uintptr_t offset = (uintptr_t)address - (uintptr_t)a->address;
    if (offset < a->bytes && bytes <= a->bytes - offset) return a->kind;
  }
  return CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

uint64_t sim_memory_used(CUcontext context) {
  uint64_t bytes = 0;
  for (allocation *a = allocations; a; a = a->next)
    if (a->context == context && a->kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) bytes += a->bytes;
  return bytes;
}
