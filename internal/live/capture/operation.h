// Reads the record of an operation: a kernel, a copy, a memset or a whole graph.
#ifndef OTELGPU_OPERATION_H
#define OTELGPU_OPERATION_H

#include "base.h"

static inline bool og_is_operation(uint32_t kind) {
	return kind == OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == OG_CUPTI_ACTIVITY_KIND_MEMCPY || kind == OG_CUPTI_ACTIVITY_KIND_MEMCPY2 ||
	       kind == OG_CUPTI_ACTIVITY_KIND_MEMSET || kind == OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
}

static inline bool og_has_finished(const uint8_t *record) {
	switch (og_u32_at(record, 0)) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return og_u64_at(record, OG_OFFSET_KERNEL_END);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return og_u64_at(record, OG_OFFSET_GRAPH_END);
	default: return og_u64_at(record, OG_OFFSET_MEMCPY_END);
	}
}

// Returns the correlation id of the launch, or 0 if there was none.
static inline uint32_t og_launch_of(const uint8_t *record) {
	switch (og_u32_at(record, 0)) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return og_u32_at(record, OG_OFFSET_KERNEL_CORRELATION_ID);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return og_u32_at(record, OG_OFFSET_GRAPH_CORRELATION_ID);
	case OG_CUPTI_ACTIVITY_KIND_MEMCPY2: return og_u32_at(record, OG_OFFSET_MEMCPY2_CORRELATION_ID);
	default: return og_u32_at(record, OG_OFFSET_MEMCPY_CORRELATION_ID);
	}
}

// Ids wrap, but those that are compared are close together. Every launch is later than 0, which means none.
static inline bool og_is_later(uint32_t launch, uint32_t other) { return launch && (!other || (int32_t)(launch - other) > 0); }

static inline uint32_t og_latest(uint32_t a, uint32_t b) { return og_is_later(a, b) ? a : b; }

#endif
