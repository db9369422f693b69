// Watches the oldest buffer that CUPTI holds, which keeps the watermark from moving.
#ifndef OTELGPU_STALL_H
#define OTELGPU_STALL_H

#include "base.h"

#pragma GCC visibility push(hidden)

void og_stall_reset(void);

// Called after each ordinary flush, with the steady time at which that began. It reports a
// kernel that is stuck, and returns whether to force a flush now.
bool og_stall_check(int64_t flushed);

#pragma GCC visibility pop

#endif
