// Turns one of CUPTI's buffers into frames in the queue.
#ifndef OTELGPU_RECORDS_H
#define OTELGPU_RECORDS_H

#include "base.h"

#pragma GCC visibility push(hidden)

// It must be called while the strings that the records point to are sure to be alive, and
// with no lock held, as it calls CUPTI.
void og_records_copy(uint8_t *buffer, size_t valid, int64_t handed_out);

// Returns the latest launch of which a finished operation has been copied, or 0.
uint32_t og_records_latest_launch(void);

// Returns whether an operation of the awaited launch, or of an earlier one, has been copied
// since the last call, and awaits this launch from now on.
bool og_records_await(uint32_t launch);

#pragma GCC visibility pop

#endif
