// Turns one of CUPTI's buffers into frames in the queue.
#ifndef OTELGPU_RECORDS_H
#define OTELGPU_RECORDS_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Whether a kind of record is that of a kernel, a copy, a memset or a whole graph.
static inline bool og_is_operation(uint32_t kind) {
	return kind == OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == OG_CUPTI_ACTIVITY_KIND_MEMCPY || kind == OG_CUPTI_ACTIVITY_KIND_MEMCPY2 ||
	       kind == OG_CUPTI_ACTIVITY_KIND_MEMSET || kind == OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
}

// It must be called while the strings that the records point to are sure to be alive, and
// with no lock held, as it calls CUPTI.
void og_records_copy(uint8_t *buffer, size_t valid, int64_t handed_out);

// How many operations have been copied since the process began.
uint64_t og_records_operations(void);

#pragma GCC visibility pop

#endif
