// The clock on which ranges are timed. It is CUPTI's, for as long as that can be used.
#ifndef OTELGPU_CLOCK_H
#define OTELGPU_CLOCK_H

#include "load.h"

#pragma GCC visibility push(hidden)

// Once detached, the clock is the steady clock plus this offset, and carries on from
// the last good reading of CUPTI's. Until then the offset is 0.
extern _Atomic int64_t og_detached_offset;

static inline int64_t og_time(void) {
	int64_t offset = atomic_load_explicit(&og_detached_offset, memory_order_relaxed);
	if (offset) return og_steady() + offset;
	uint64_t now = 0;
	og_api.cuptiGetTimestamp(&now);
	return (int64_t)now;
}

// Reads all the clocks at once, and detaches from CUPTI's if that has been replaced.
struct og_clock_frame og_clock_sample(void);

// Whether another client has made CUPTI read a clock of its own, as PyTorch does with the
// processor's cycle counter. CUPTI then keeps that clock until the process ends.
bool og_clock_is_replaced(void);

// Stops reading CUPTI's clock, for good. Any thread may call this.
void og_clock_detach(void);

#pragma GCC visibility pop

#endif
