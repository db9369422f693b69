// NVTX's payload extension, by which a client describes an event with structs of its own.
#ifndef OTELGPU_NVTX_PAYLOAD_H
#define OTELGPU_NVTX_PAYLOAD_H

#include "event.h"

#pragma GCC visibility push(hidden)

// Adds what is understood of some payloads to an event, whose domain must be set.
void og_payloads_read(struct og_event *event, const struct og_nvtx_payload_data *payloads, size_t count);

#pragma GCC visibility pop

#endif
