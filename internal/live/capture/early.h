// Copies of the pushes that come before capture starts. An injected library starts
// with CUDA, and programs often start CUDA inside their first range.
#ifndef OTELGPU_EARLY_H
#define OTELGPU_EARLY_H

#include "event.h"

#pragma GCC visibility push(hidden)

struct og_early;
void og_early_keep(bool keep);

// Returns NULL unless they are being kept. The caller frees the copy.
struct og_early *og_early_copy(const struct og_event *event);

// Returns NULL for no copy, and for one that a parent process made.
const struct og_event *og_early_event(const struct og_early *copy);

#pragma GCC visibility pop

#endif
