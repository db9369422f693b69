// The pool of buffers that CUPTI fills. Times here are on the steady clock.
#ifndef OTELGPU_BUFFERS_H
#define OTELGPU_BUFFERS_H

#include "base.h"

#pragma GCC visibility push(hidden)

enum {
	OG_BUFFER_SIZE = 256 << 10,
	OG_POOL_SIZE = 256 << 20,
	// No record has a run of zeros this long.
	OG_LONGEST_RECORD = 512,
};

void og_buffers_init(void *memory); // of OG_POOL_SIZE

// CUPTI's two callbacks. Requests come on launching threads, under CUPTI's own lock, so
// they take no lock of ours.
void og_buffer_requested(uint8_t **buffer, size_t *size, size_t *max_records);
void og_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);

// Drops the records of buffers that were handed out at or after a time.
void og_buffers_discard_from(int64_t time);

// Stops waiting for the records that are in CUPTI's hands.
void og_buffers_abandon(void);

// Returns when the oldest buffer with a record in it was handed out, after a flush that began
// at flushed. If CUPTI holds none from before then, it returns flushed.
int64_t og_buffers_oldest(int64_t flushed);

// Copies what CUPTI has written to the buffer that was handed out at a time, and returns how
// much that is: 0 if the buffer is back. The copy ends in OG_LONGEST_RECORD more zeros.
size_t og_buffers_peek(int64_t handed_out, uint8_t to[static OG_BUFFER_SIZE + OG_LONGEST_RECORD]);

// Has the buffer that was handed out at a time shown to a function when it comes back, on the
// thread that brings it. One buffer is watched at a time, and the time 0 means none.
typedef void og_buffer_watcher(uint8_t *buffer, size_t valid);
void og_buffers_watch(int64_t handed_out, og_buffer_watcher *watcher);

// Makes the count of the buffers handed out live at an address, before the first is. NULL undoes that.
void og_buffers_count_requests_at(_Atomic uint64_t *count);

// How many buffers have come back. Their records are in the queue by then.
uint64_t og_buffers_returned(void);

// Changes whenever a buffer changes hands.
uint64_t og_buffers_traffic(void);

// Changes whenever CUPTI writes to a buffer that it holds.
uint64_t og_buffers_fill(void);

#pragma GCC visibility pop

#endif
