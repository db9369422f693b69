// Tracks each thread's open ranges, and tells CUPTI which scope is innermost.
#ifndef OTELGPU_RANGES_H
#define OTELGPU_RANGES_H

#include "event.h"

#pragma GCC visibility push(hidden)

// Push and pop return the range's depth in its domain, or -1.
int og_range_push(const struct og_event *event);
int og_range_pop(uint16_t domain);
uint64_t og_range_start(const struct og_event *event);
void og_range_end(uint64_t id);
void og_range_mark(const struct og_event *event);

// Logs this thread's early ranges. Other threads log theirs at their next push.
void og_ranges_catch_up(void);

#pragma GCC visibility pop

#endif
