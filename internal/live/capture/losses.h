// Counts of what was lost or amiss, which wait for the next round. og_count adds to them.
#ifndef OTELGPU_LOSSES_H
#define OTELGPU_LOSSES_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Counts a loss once, with a text for a person. Of several texts, a round tells the last.
void og_count_with_detail(enum og_loss loss, struct og_text detail);

void og_losses_clear(void);

// Writes a frame for each count that is not zero, resets it, and returns their size.
size_t og_losses_put(uint8_t *to);

#pragma GCC visibility pop

#endif
