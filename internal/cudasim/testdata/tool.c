// An injection library that counts kernel records, as a C tool would.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "nvidia.h"

CUptiResult cuptiSubscribe(void **, void *, void *);
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc,
                                           CUpti_BuffersCallbackCompleteFunc);
CUptiResult cuptiActivityEnable(unsigned kind);
CUptiResult cuptiActivityFlushAll(uint32_t flag);
CUptiResult cuptiActivityGetNextRecord(uint8_t *, size_t, CUpti_Activity **);

static atomic_long kernels;

static void request(uint8_t **buffer, size_t *size, size_t *max_records) {
  *size = 256 << 10;
  *buffer = malloc(*size);
  *max_records = 0;
}

static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
  (void)context, (void)stream, (void)size;
  for (CUpti_Activity *r = NULL; cuptiActivityGetNextRecord(buffer, valid, &r) == CUPTI_SUCCESS;)
    kernels += r->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  free(buffer);
}

// It does not check the process id, so it breaks a rule in a forked child.
static void report(void) {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  printf("%ld kernels\n", (long)kernels);
}

int InitializeInjection(void) {
  void *subscriber;
  cuptiSubscribe(&subscriber, NULL, NULL);
  cuptiActivityRegisterCallbacks(request, complete);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_RUNTIME);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION);
  atexit(report);
  return 1;
}
