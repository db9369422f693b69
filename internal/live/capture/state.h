// The state of capture that any thread may read. Only session.c changes it.
#ifndef OTELGPU_STATE_H
#define OTELGPU_STATE_H

#include "base.h"

#pragma GCC visibility push(hidden)

enum og_mode { OG_OFF, OG_RUNNING, OG_PAUSED };

struct og_state {
	uint32_t mode : 2;
	uint32_t session : 30; // counts from 1
};

extern _Atomic struct og_state og_state;

// No CUPTI function may be called in a forked child, where it would hang, or after
// CUPTI has reported a fatal error and shut itself down. Neither is ever undone.
enum og_cupti_state { OG_CUPTI_USABLE, OG_CUPTI_FORKED, OG_CUPTI_FAILED };
extern _Atomic enum og_cupti_state og_cupti_state;

static inline bool og_may_call_cupti(void) { return og_cupti_state == OG_CUPTI_USABLE; }

#pragma GCC visibility pop

#endif
