// The checks with which the functions of libcuda begin. None needs the lock.
#ifndef SIM_LIBCUDA_H
#define SIM_LIBCUDA_H

#include "sim.h"

#define TRY(expression)                                                                            \
  do {                                                                                             \
    CUresult failed = expression;                                                                  \
    if (failed) return failed;                                                                     \
  } while (0)

static inline CUresult check_started(void) {
  if (GET(stub_driver)) return CUDA_ERROR_STUB_LIBRARY;
  // sim_init reports a call from where none may be made.
  return sim_started || sim_thread()->in_injection ? sim_init() : CUDA_ERROR_NOT_INITIALIZED;
}

static inline CUcontext current_context(void) {
  thread *t = sim_thread();
  return t->context_depth ? t->contexts[t->context_depth - 1] : NULL;
}

static inline CUresult check_context(void) {
  TRY(check_started());
  return current_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

#endif
