// The names of CUDA's API calls, and the calls that are not worth recording.
#ifndef OTELGPU_CALLS_H
#define OTELGPU_CALLS_H

#include "base.h"

#pragma GCC visibility push(hidden)

// kind is CUPTI's DRIVER or RUNTIME. The name has no suffix such as _v2 or _ptsz.
struct og_text og_call_name(uint32_t kind, uint32_t cbid);

// Finds this CUPTI's ids of the muted calls. It must come before the first record.
void og_calls_init(void);

// Tells CUPTI to leave out the muted calls. Enabling a kind undoes that, and a CUPTI
// before 12.5 cannot do it, so records are also checked with og_call_is_muted.
void og_calls_mute(void);
bool og_call_is_muted(uint32_t kind, uint32_t cbid);

#pragma GCC visibility pop

#endif
