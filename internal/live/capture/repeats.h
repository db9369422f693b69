// A program launches the same kernels in the same way again and again. This finds an earlier
// record that a kernel repeats, so that it takes a ninth of the room in the stream.
#ifndef OTELGPU_REPEATS_H
#define OTELGPU_REPEATS_H

#include "base.h"

#pragma GCC visibility push(hidden)

// The kernels that have been written whole to one block. The zero value has none.
struct og_repeats {
	uint32_t count;
	struct og_whole_kernel {
		uint32_t ordinal; // the count once it was written, or 0 if the slot is empty
		uint32_t offset;  // of its record in CUPTI's buffer
	} slots[4 * OG_MAX_REPEAT_DISTANCE];
};

// Writes a repeat frame for a kernel's record in a buffer, and returns its size. If that is 0,
// nothing was written, and the caller must write the record whole.
size_t og_put_repeat(struct og_repeats *repeats, uint8_t *to, const uint8_t *buffer, const uint8_t *record, size_t length);

#pragma GCC visibility pop

#endif
