// Puts a round of the stream together: a clock sample, the ranges and records from before
// it, the losses, and last the watermark. A long round has watermarks on the way too.
#ifndef OTELGPU_ROUND_H
#define OTELGPU_ROUND_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Allows for a call whose record is written a little after the call began.
#define OG_WATERMARK_MARGIN (20 * OG_MILLISECOND)

// Reserves all the memory of capture for good, or none of it.
bool og_memory_init(void);

// Forgets all that an earlier session left.
void og_round_reset(void);

// Takes what has been captured so far, and returns whether that includes ranges.
// All records from before settled are in the queue; 0 promises nothing.
// flags are those of struct og_clock_frame.
bool og_round_begin(int64_t settled, unsigned flags);

// How many buffers had come back when the round began. It and those before it hold their records.
uint64_t og_round_buffers(void);

#pragma GCC visibility pop

#endif
